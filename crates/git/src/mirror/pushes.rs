//! Records a push on the host, once the remote itself has said that it holds the commit.
//!
//! Tools discard work on the strength of a remote-tracking ref, and inside, that ref is only a file.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{Mirror, Mode, Round};
use crate::Repository;
use crate::command::Git;
use crate::config::Config;
use crate::error::Result;
use crate::host::Update;
use crate::names::{BRANCHES, Oid, REMOTES, is_ref_name, short_branch};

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

#[derive(Default)]
pub(super) struct Pushes {
    asking: Option<JoinHandle<Verdicts>>,
    verdicts: Verdicts,
}

fn upstream(config: &Config, branch: &str) -> Option<(String, String)> {
    let get = |name| config.get(&format!("branch.{}.{name}", short_branch(branch))).map(str::to_owned);
    get("remote").zip(get("merge")).filter(|(_, target)| target.starts_with(BRANCHES) && is_ref_name(target))
}

/// The ref that a fetch from `remote` would store `target` in, by the usual kind of refspec.
fn tracking_ref(config: &Config, remote: &str, target: &str) -> Option<String> {
    let name = format!("{REMOTES}{remote}/{}", short_branch(target));
    let usual = [format!("{BRANCHES}*:{REMOTES}{remote}/*"), format!("{target}:{name}")];
    let mut specs = config.each("remote", "fetch").filter(|(owner, _)| *owner == remote);
    specs.any(|(_, spec)| usual.iter().any(|usual| usual == spec.trim_start_matches('+'))).then_some(name)
}

/// Uses the host's own URLs and credentials, and never a setting from inside.
fn ask(repository: &Repository, claims: BTreeSet<Claim>) -> Verdicts {
    let folder = if repository.worktree.exists() { &repository.worktree } else { &repository.common_dir };
    let mut verdicts = Verdicts::new();
    for remote in claims.iter().map(|claim| &claim.remote).collect::<BTreeSet<_>>() {
        let made = || claims.iter().filter(|claim| claim.remote == *remote);
        let git = Git::within(folder)
            .env("GIT_DIR", repository.existing_git_dir())
            .without_hooks()
            .deadline(DEADLINE);
        let git = git.env("SSH_ASKPASS_REQUIRE", "never").env("GCM_INTERACTIVE", "never");
        let listed =
            git.args(["ls-remote", "--heads", "--", remote]).args(made().map(|claim| &claim.target)).text();
        verdicts.extend(made().map(|claim| {
            let doubt = match &listed {
                Ok(listed)
                    if listed.lines().any(|line| line == format!("{}\t{}", claim.oid, claim.target)) =>
                {
                    None
                }
                Ok(_) => Some(format!("the remote does not have it at {}", claim.oid.short())),
                Err(error) => Some(error.to_string()),
            };
            (claim.clone(), doubt)
        }));
    }
    verdicts
}

impl Mirror {
    pub(crate) fn has_answer(&self) -> Option<bool> {
        self.pushes.asking.as_ref().map(JoinHandle::is_finished)
    }

    /// Each as `REMOTE/BRANCH`, with the reason.
    pub(crate) fn unconfirmed_pushes(&self) -> impl Iterator<Item = (String, &String)> {
        let doubts = self.pushes.verdicts.iter().filter_map(|(claim, doubt)| Some((claim, doubt.as_ref()?)));
        doubts.map(|(claim, why)| (format!("{}/{}", claim.remote, short_branch(&claim.target)), why))
    }

    pub(super) fn confirm_pushes(&mut self, round: &mut Round, mode: Mode) -> Result<()> {
        let claims = self.claims(round);
        if let Some(asking) = self.pushes.asking.take_if(|asking| mode != Mode::Live || asking.is_finished())
        {
            self.pushes.verdicts.extend(asking.join().unwrap_or_default());
        }
        self.pushes
            .verdicts
            .retain(|claim, doubt| claims.contains(claim) && (mode == Mode::Live || doubt.is_none()));
        let open: BTreeSet<Claim> =
            claims.into_iter().filter(|claim| !self.pushes.verdicts.contains_key(claim)).collect();
        if !open.is_empty() && self.pushes.asking.is_none() {
            let repository = self.unit.repository.clone();
            match mode {
                Mode::Live => self.pushes.asking = Some(thread::spawn(move || ask(&repository, open))),
                Mode::Asked | Mode::Last => self.pushes.verdicts.extend(ask(&repository, open)),
            }
        }
        for (claim, _) in self.pushes.verdicts.extract_if(.., |_, doubt| doubt.is_none()).collect::<Vec<_>>()
        {
            if let Some(why) = self.record_push(&claim, round)? {
                self.pushes.verdicts.insert(claim, Some(why));
            }
        }
        Ok(())
    }

    fn claims(&mut self, round: &Round) -> BTreeSet<Claim> {
        let mut claims = BTreeMap::new();
        for branch in self.ledger.owned() {
            let Some(tip) = round.host.refs.get(branch) else { continue };
            let recorded =
                self.ledger.upstreams.get(branch).cloned().or_else(|| upstream(&self.ledger.given, branch));
            let chosen = upstream(self.private.config(), branch);
            let remotes = self.config.each("remote", "url").map(|(remote, _)| remote);
            let namesakes = remotes.clone().map(|remote| (remote.to_owned(), branch.clone()));
            for place in namesakes
                .chain(chosen.clone().filter(|(remote, _)| remotes.clone().any(|known| known == remote)))
            {
                let name = tracking_ref(&self.config, &place.0, &place.1);
                let Some(oid) = name.as_ref().map_or(Some(tip), |name| round.inside.refs.get(name)) else {
                    continue;
                };
                let moved = |name: &String| {
                    Some(oid) != round.agreed.get(name) && Some(oid) != round.host.refs.get(name)
                };
                let tracking =
                    name.filter(moved).map(|name| (name.clone(), round.host.refs.get(&name).cloned()));
                let upstream = chosen.as_ref() == Some(&place) && chosen != recorded;
                // Under another name, only the branch's own commits make it a push and not a fetch.
                let pushed = if place.1 == *branch {
                    tracking.is_some() || upstream
                } else {
                    tracking.is_some() && self.host.contains(tip, oid)
                };
                if pushed {
                    let (remote, target) = place.clone();
                    claims.insert(
                        place,
                        Claim {
                            branch: branch.clone(),
                            remote,
                            target,
                            oid: oid.clone(),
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
    fn record_push(&mut self, claim: &Claim, round: &mut Round) -> Result<Option<String>> {
        if claim.upstream {
            for (name, value) in [("remote", &claim.remote), ("merge", &claim.target)] {
                let key = format!("branch.{}.{name}", short_branch(&claim.branch));
                self.host.set_config(&key, value)?;
            }
            self.ledger.upstreams.insert(claim.branch.clone(), (claim.remote.clone(), claim.target.clone()));
        }
        let Some((name, old)) = claim.tracking.clone() else { return Ok(None) };
        self.quarantine.fill(&self.private)?;
        if let Some(refusal) =
            self.deliver(&[claim.oid.clone()].into(), round, Mode::Live)?.into_values().next()
        {
            return Ok(Some(refusal.why));
        }
        let outcomes = self.update_host(vec![Update { name, old, new: Some(claim.oid.clone()) }], round)?;
        Ok(outcomes.into_iter().find_map(|(_, outcome)| Some(outcome.err()?.to_string())))
    }
}
