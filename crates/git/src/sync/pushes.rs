//! Records a push on the host, once the remote itself has said that it holds the commit.
//!
//! Tools discard work on the strength of a remote-tracking ref, and inside, that ref is only a
//! file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cofferdam_diagnostic::log;

use super::pair::Pair;
use super::round::{Mode, Round};
use crate::disk::spelling;
use crate::error::Result;
use crate::refs::names::{BRANCHES, Oid, REMOTES, is_ref_name, short_branch};
use crate::repo::command::Git;
use crate::repo::config::Config;
use crate::repo::repository::Repository;
use crate::state::ledger::Update;

const DEADLINE: Duration = Duration::from_secs(15);

/// The sandbox says that `remote` has `target` at `oid`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    branch: String,
    remote: String,
    target: String,
    oid: Oid,
    /// The remote-tracking ref that is to move, with its value on the host.
    tracking: Option<(String, Option<Oid>)>,
    /// Whether `target` is to become the branch's upstream.
    upstream: bool,
}

/// Each claim, with the reason if it does not hold.
type Verdicts = BTreeMap<Claim, Option<String>>;

/// Claims that a thread is putting to their remotes.
#[derive(Clone, Default)]
pub(crate) struct Question(Arc<OnceLock<Verdicts>>);

impl Question {
    fn put(repository: Repository, claims: BTreeSet<Claim>) -> Self {
        let question = Self::default();
        let answer = question.0.clone();
        log::spawn(move || {
            answer.get_or_init(|| ask(&repository, &claims));
        });
        question
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.0.get().is_some()
    }

    /// Returns whether there were any.
    pub(crate) fn wait_for(questions: &[Self]) -> bool {
        for question in questions {
            question.0.wait();
        }
        !questions.is_empty()
    }
}

#[derive(Default)]
pub(super) struct Pushes {
    pub(super) question: Option<Question>,
    verdicts: Verdicts,
}

impl Pushes {
    /// Each as `REMOTE/BRANCH`, with the reason.
    pub(super) fn unconfirmed(&self) -> impl Iterator<Item = (String, String)> {
        let doubts = self
            .verdicts
            .iter()
            .filter_map(|(claim, doubt)| Some((claim, doubt.clone()?)));
        doubts.map(|(claim, why)| {
            (
                format!("{}/{}", claim.remote, short_branch(&claim.target)),
                why,
            )
        })
    }

    pub(super) fn confirm(&mut self, pair: &mut Pair, round: &mut Round) -> Result<()> {
        let (mut claims, mode) = (claims(pair, round), round.mode);
        if let Some(question) = self
            .question
            .take_if(|it| mode == Mode::Last || it.is_answered())
        {
            self.verdicts.extend(question.0.wait().clone());
        }
        self.verdicts.retain(|claim, doubt| {
            claims.contains(claim) && (mode == Mode::Live || doubt.is_none())
        });
        claims.retain(|claim| !self.verdicts.contains_key(claim));
        if !claims.is_empty() && self.question.is_none() {
            let repository = &pair.checkout.repository;
            match mode {
                Mode::Live | Mode::Asked => {
                    self.question = Some(Question::put(repository.clone(), claims))
                }
                Mode::Last => self.verdicts.extend(ask(repository, &claims)),
            }
        }
        for (claim, _) in self
            .verdicts
            .extract_if(.., |_, doubt| doubt.is_none())
            .collect::<Vec<_>>()
        {
            if let Some(why) = record(pair, round, &claim)? {
                self.verdicts.insert(claim, Some(why));
            }
        }
        Ok(())
    }
}

fn upstream(config: &Config, branch: &str) -> Option<(String, String)> {
    let get = |name| {
        config
            .get(&format!("branch.{}.{name}", short_branch(branch)))
            .map(str::to_owned)
    };
    get("remote")
        .zip(get("merge"))
        .filter(|(_, target)| target.starts_with(BRANCHES) && is_ref_name(target))
}

/// The ref that a fetch from `remote` would store `target` in, by the usual kind of refspec.
fn tracking_ref(config: &Config, remote: &str, target: &str) -> Option<String> {
    let name = format!("{REMOTES}{remote}/{}", short_branch(target));
    let usual = [
        format!("{BRANCHES}*:{REMOTES}{remote}/*"),
        format!("{target}:{name}"),
    ];
    let mut specs = config
        .each("remote", "fetch")
        .filter(|(owner, _)| *owner == remote);
    specs
        .any(|(_, spec)| {
            usual
                .iter()
                .any(|usual| usual == spec.trim_start_matches('+'))
        })
        .then_some(name)
}

/// Uses the host's own URLs and credentials, and never a setting from inside.
fn ask(repository: &Repository, claims: &BTreeSet<Claim>) -> Verdicts {
    let folder = if repository.worktree.exists() {
        &repository.worktree
    } else {
        &repository.common_dir
    };
    let mut verdicts = Verdicts::new();
    for remote in claims
        .iter()
        .map(|claim| &claim.remote)
        .collect::<BTreeSet<_>>()
    {
        let made = || claims.iter().filter(|claim| claim.remote == *remote);
        let git = Git::within(folder)
            .env("GIT_DIR", repository.existing_git_dir())
            .without_hooks()
            .deadline(DEADLINE);
        let git = git
            .env("SSH_ASKPASS_REQUIRE", "never")
            .env("GCM_INTERACTIVE", "never");
        let listed = git
            .args(["ls-remote", "--heads", "--", remote].map(spelling::os))
            .args(made().map(|claim| spelling::os(&claim.target)))
            .spelled();
        verdicts.extend(made().map(|claim| {
            let doubt = match &listed {
                Ok(listed)
                    if listed
                        .lines()
                        .any(|line| line == format!("{}\t{}", claim.oid, claim.target)) =>
                {
                    None
                }
                Ok(_) => Some(format!(
                    "the remote does not have it at {}",
                    claim.oid.short()
                )),
                Err(error) => Some(error.to_string()),
            };
            (claim.clone(), doubt)
        }));
    }
    verdicts
}

fn claims(pair: &mut Pair, round: &Round) -> BTreeSet<Claim> {
    let (ledger, inside) = (&pair.journal.ledger, pair.private.config());
    let remotes: Vec<&str> = pair
        .config
        .each("remote", "url")
        .map(|(remote, _)| remote)
        .collect();
    // One that was pointed elsewhere inside is no longer the host's remote of that name.
    let is_as_given = |remote: &&&str| {
        let url = format!("remote.{remote}.url");
        ledger
            .given
            .get(&url)
            .is_none_or(|given| inside.get(&url) == Some(given))
    };
    let mut claims = BTreeMap::new();
    for branch in ledger.owned() {
        let Some(tip) = round.host.refs.get(branch) else {
            continue;
        };
        let recorded = ledger
            .upstreams
            .get(branch)
            .cloned()
            .or_else(|| upstream(&ledger.given, branch));
        let chosen = upstream(&inside, branch);
        let namesakes = remotes
            .iter()
            .filter(is_as_given)
            .map(|remote| ((*remote).to_owned(), branch.clone()));
        let known = chosen
            .clone()
            .filter(|(remote, _)| remotes.contains(&remote.as_str()));
        for place in namesakes.chain(known) {
            let (remote, target) = place.clone();
            let name = tracking_ref(&pair.config, &remote, &target);
            let Some(oid) = name
                .as_ref()
                .map_or(Some(tip), |name| round.inside.refs.get(name))
            else {
                continue;
            };
            let moved = |name: &String| {
                Some(oid) != round.agreed.get(name) && Some(oid) != round.host.refs.get(name)
            };
            let tracking = name
                .filter(moved)
                .map(|name| (name.clone(), round.host.refs.get(&name).cloned()));
            let upstream = chosen.as_ref() == Some(&place) && chosen != recorded;
            // Under another name, only the branch's own commits make it a push and not a fetch.
            let pushed = if target == *branch {
                tracking.is_some() || upstream
            } else {
                tracking.is_some() && pair.host.contains(tip, oid)
            };
            if pushed {
                let (branch, oid) = (branch.clone(), oid.clone());
                claims.insert(
                    place,
                    Claim {
                        branch,
                        remote,
                        target,
                        oid,
                        tracking,
                        upstream,
                    },
                );
            }
        }
    }
    claims.into_values().collect()
}

/// Returns the reason if it cannot be recorded.
fn record(pair: &mut Pair, round: &mut Round, claim: &Claim) -> Result<Option<String>> {
    let Claim {
        branch,
        remote,
        target,
        oid,
        tracking,
        upstream,
    } = claim.clone();
    if upstream {
        for (name, value) in [("remote", &remote), ("merge", &target)] {
            pair.host
                .set_config(&format!("branch.{}.{name}", short_branch(&branch)), value)?;
        }
        pair.journal
            .ledger
            .upstreams
            .insert(branch, (remote, target));
    }
    let Some((name, old)) = tracking else {
        return Ok(None);
    };
    pair.fill_quarantine()?;
    let refused = pair.quarantine.deliver(
        &[oid.clone()].into(),
        &round.known_commits(),
        pair.journal.ledger.start.as_ref(),
    )?;
    if let Some(refusal) = refused.into_values().next() {
        return Ok(Some(refusal.why));
    }
    let outcomes = round.update_host(
        pair,
        &[Update {
            name,
            old,
            new: Some(oid),
        }],
    )?;
    Ok(outcomes.into_iter().find_map(|(_, failure)| failure))
}
