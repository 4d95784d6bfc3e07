//! Which way a ref moves when the two sides differ. Nothing here reads or writes.

use serde::{Deserialize, Serialize};

use super::names::{BRANCHES, MAX_NAME, Oid, REMOTES, is_hex, short_branch};
use super::table::Refs;

/// Why something is under `refs/cofferdam/`, and not where it was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    NotOwned,
    Diverged,
    CheckedOut,
    AmbiguousName,
    NotABranch,
    Stash,
    Detached,
    Locked,
    Armed,
    Rewritten,
    Rescued,
}

impl Reason {
    pub(crate) fn explanation(self) -> &'static str {
        match self {
            Self::NotOwned => "that branch is not this sandbox's",
            Self::Diverged => "the host moved it too",
            Self::CheckedOut => "it is checked out on the host",
            Self::AmbiguousName => "its name clashes with another on the host",
            Self::NotABranch => "only branches move on the host",
            Self::Stash => "the host's stash is shared",
            Self::Detached => "a worktree made inside is at that commit",
            Self::Armed => {
                "it holds a bare repository that would make the host's git run a program"
            }
            Self::Rewritten => "the run began at that commit, and no branch has it any more",
            Self::Rescued => "no ref that the sync follows leads to it",
            Self::Locked => "the host's git did not take the update",
        }
    }
}

/// One ref's value on each side, and when they last agreed. `None` stands for its absence.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sides<'a> {
    pub(crate) agreed: Option<&'a Oid>,
    pub(crate) inside: Option<&'a Oid>,
    pub(crate) host: Option<&'a Oid>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Agree,
    /// The sandbox takes the host's value.
    Inward,
    /// The host takes the sandbox's value, unless the branch is in use or its name is unfit.
    Outward,
    Park(Reason),
    Leave,
}

/// Whether the sandbox has given this ref a value that the host must get, in one place or another.
pub(crate) fn is_offered(
    name: &str,
    Sides {
        agreed,
        inside,
        host,
    }: Sides<'_>,
) -> bool {
    inside.is_some() && inside != agreed && inside != host && !name.starts_with(REMOTES)
}

/// `contains(a, b)` says whether `b` is in the history of `a`.
pub(crate) fn step(
    name: &str,
    sides: Sides<'_>,
    owned: bool,
    mut contains: impl FnMut(&Oid, &Oid) -> bool,
) -> Step {
    let Sides {
        agreed,
        inside,
        host,
    } = sides;
    let host_moved = host != agreed;
    let Some(offer) = inside.filter(|_| is_offered(name, sides)) else {
        return match () {
            () if inside == host => Step::Agree,
            () if host_moved => Step::Inward,
            // The sandbox deleted or fetched it, and neither is passed on.
            () => Step::Leave,
        };
    };
    match host {
        _ if !name.starts_with(BRANCHES) => Step::Park(Reason::NotABranch),
        None if agreed.is_none() => Step::Outward,
        Some(host) if host_moved && contains(host, offer) => Step::Inward,
        _ if !owned => Step::Park(Reason::NotOwned),
        _ if !host_moved => Step::Outward,
        // The host went forward, and the sandbox has taken that in.
        Some(host)
            if contains(offer, host) && agreed.is_none_or(|agreed| contains(host, agreed)) =>
        {
            Step::Outward
        }
        _ => Step::Park(Reason::Diverged),
    }
}

/// Whether a new branch could be made on the host without changing what any other name means there.
pub(crate) fn is_fit_name(name: &str, host: &Refs, remotes: &[String]) -> bool {
    let short = short_branch(name);
    let starts_with = |top: &str| {
        short
            .strip_prefix(top)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let resolves = ["refs/", "refs/tags/", REMOTES]
        .iter()
        .any(|top| host.get(&format!("{top}{short}")).is_some());
    let special = short == "HEAD"
        || short.ends_with("_HEAD")
        || ["@", "stash"].contains(&short)
        || short.starts_with('-');
    let is_id = short.len() >= 7 && is_hex(short);
    let mut tops = ["refs", "heads", "tags", "remotes"]
        .into_iter()
        .chain(remotes.iter().map(String::as_str));
    // On a file system that ignores case, the new file would hide a packed branch.
    let has_twin = || {
        host.under(BRANCHES)
            .any(|(other, _)| other.eq_ignore_ascii_case(name))
    };
    let shadows = resolves || special || is_id || tops.any(starts_with) || has_twin();
    !shadows && host.has_room_for(name)
}

/// A free name under `parking` for the sandbox's `name`, which is at `oid`.
pub(crate) fn parking_place(parking: &str, name: &str, oid: &Oid, host: &Refs) -> String {
    let name = name.strip_prefix("refs/").unwrap_or(name);
    let places = (1..).map(|count| {
        if count == 1 {
            format!("{parking}{name}")
        } else {
            format!("{parking}{count}/{name}")
        }
    });
    let free = places
        .take(10_000)
        .filter(|place| place.len() <= MAX_NAME)
        .find(|place| host.get(place) == Some(oid) || host.has_room_for(place));
    free.unwrap_or_else(|| format!("{parking}{oid}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn oid(digit: char) -> Option<Oid> {
        Oid::parse(&digit.to_string().repeat(40))
    }

    /// Takes the agreed, inside and host values. History is 1-2-3, with `a` on 1; `0` is absent.
    fn judge(name: &str, values: &str, owned: bool) -> Step {
        let values: Vec<Option<Oid>> = values.chars().map(oid).collect();
        let sides = Sides {
            agreed: values[0].as_ref(),
            inside: values[1].as_ref(),
            host: values[2].as_ref(),
        };
        let pair =
            |tip: &Oid, below: &Oid| format!("{}{}", &tip.as_str()[..1], &below.as_str()[..1]);
        step(name, sides, owned, |tip, below| {
            ["21", "31", "32", "a1"].contains(&pair(tip, below).as_str())
        })
    }

    #[test]
    fn only_an_own_or_new_branch_moves_on_the_host() {
        use Step::*;
        for (values, owned, foreign) in [
            ("122", Agree, Agree),
            ("121", Outward, Park(Reason::NotOwned)),
            ("212", Outward, Park(Reason::NotOwned)),
            ("010", Outward, Outward),
            ("112", Inward, Inward),
            ("110", Inward, Inward),
            ("101", Leave, Leave),
            ("123", Inward, Inward),
            ("132", Outward, Park(Reason::NotOwned)),
            ("12a", Park(Reason::Diverged), Park(Reason::NotOwned)),
            ("231", Park(Reason::Diverged), Park(Reason::NotOwned)),
            ("120", Park(Reason::Diverged), Park(Reason::NotOwned)),
        ] {
            assert_eq!(
                (
                    judge("refs/heads/x", values, true),
                    judge("refs/heads/x", values, false)
                ),
                (owned, foreign),
                "{values}"
            );
        }
        assert_eq!(judge("refs/tags/x", "010", false), Park(Reason::NotABranch));
        assert_eq!(judge("refs/remotes/origin/x", "010", false), Leave);
        assert_eq!(judge("refs/remotes/origin/x", "123", false), Inward);
    }

    #[test]
    fn a_new_branch_may_not_shadow_or_block_another_name() {
        let mut host = Refs::default();
        for name in [
            "refs/heads/main",
            "refs/heads/team/a",
            "refs/tags/v1",
            "refs/remotes/old/main",
        ] {
            host.set(name, oid('1'));
        }
        let fit =
            |short: &str| is_fit_name(&format!("{BRANCHES}{short}"), &host, &["origin".into()]);
        for short in [
            "origin/x",
            "origin",
            "old/main",
            "v1",
            "tags/v2",
            "Main",
            "main/x",
            "team",
            "HEAD",
            "FETCH_HEAD",
            "-f",
            "deadbeef",
        ] {
            assert!(!fit(short), "{short}");
        }
        assert!(["team/b", "fm/42", "original", "1234"].into_iter().all(fit));
    }

    #[test]
    fn parking_never_overwrites_other_work() {
        let mut host = Refs::default();
        host.set("refs/cofferdam/s/heads/a", oid('1'));
        let place =
            |name, digit| parking_place("refs/cofferdam/s/", name, &oid(digit).unwrap(), &host);
        assert_eq!(place("refs/heads/a", '1'), "refs/cofferdam/s/heads/a");
        assert_eq!(place("refs/heads/a", '2'), "refs/cofferdam/s/2/heads/a");
        assert_eq!(place("refs/heads/a/b", '2'), "refs/cofferdam/s/2/heads/a/b");
    }
}
