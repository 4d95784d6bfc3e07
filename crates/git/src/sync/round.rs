//! One sync's view of both sides. It follows the changes that the sync makes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use cofferdam_diagnostic::log::OrLog;

use super::pair::Pair;
use crate::error::Result;
use crate::objects::delivery::{Refusal, SORTING_TIME};
use crate::refs::decide::{self, Reason, Sides};
use crate::refs::names::Oid;
use crate::refs::table::Refs;
use crate::sides::host::HostState;
use crate::sides::private::Inside;
use crate::state::ledger::{Ledger, Update};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Live,
    /// Tries again what was refused before.
    Asked,
    /// Like `Asked`, but the container has ended, so nothing goes inward. It alone waits for
    /// remotes.
    Last,
}

pub(super) struct Round {
    pub(super) mode: Mode,
    pub(super) inside: Inside,
    pub(super) host: HostState,
    pub(super) agreed: Refs,
    /// Whether the private git dir may be written to.
    pub(super) inward: bool,
    /// The refs that need a decision.
    pub(super) names: BTreeSet<String>,
    /// Commits that have no ref to go to on the host, by a name that is no ref's.
    pub(super) strays: BTreeMap<String, (Oid, Reason)>,
    pub(super) refused: BTreeMap<Oid, Refusal>,
    /// The branches that could not move this time.
    pub(super) stuck: BTreeSet<String>,
    /// What could not be read or passed on, for people.
    pub(super) warnings: Vec<String>,
    /// Whether it met a lock, so that another should follow.
    pub(super) unfinished: bool,
}

impl Round {
    pub(super) fn begin(pair: &mut Pair, mode: Mode) -> Result<Self> {
        let ledger = &mut pair.journal.ledger;
        if let Some(intent) = &ledger.intent {
            pair.host.release_interrupted(intent)?;
        }
        let (mut inside, host) = (pair.private.read()?, pair.host.read()?);
        ledger.resolve_intent(&host.refs, host.head.as_ref());
        let agreed = Refs {
            packed: pair.first_refs.clone(),
            loose: ledger.agreed.clone(),
            ..Refs::default()
        };
        let stashes = inside
            .stashes
            .iter()
            .map(|(name, oid)| (name.clone(), (oid.clone(), Reason::Stash)));
        let detached = inside
            .other_heads
            .iter()
            .filter(|head| mode == Mode::Last && head.branch().is_none());
        let detached = detached.filter_map(|head| inside.refs.resolve(head));
        let detached = detached.map(|oid| {
            (
                format!("worktrees/{}", oid.short()),
                (oid.clone(), Reason::Detached),
            )
        });
        let mut warnings = std::mem::take(&mut inside.damage);
        if ledger.heads.is_none() {
            warnings
                .push("the record of its branches was damaged, so their commits are parked".into());
        }
        Ok(Self {
            inward: mode != Mode::Last && inside.head.is_some(),
            names: &agreed.differences(&inside.refs) | &agreed.differences(&host.refs),
            strays: stashes.chain(detached).collect(),
            refused: BTreeMap::new(),
            stuck: BTreeSet::new(),
            warnings,
            unfinished: false,
            mode,
            inside,
            host,
            agreed,
        })
    }

    pub(super) fn sides(&self, name: &str) -> Sides<'_> {
        Sides {
            agreed: self.agreed.get(name),
            inside: self.inside.refs.get(name),
            host: self.host.refs.get(name),
        }
    }

    pub(super) fn offers(&self) -> impl Iterator<Item = (&String, &Oid)> {
        let offered = self
            .names
            .iter()
            .filter(|name| decide::is_offered(name, self.sides(name)));
        offered.filter_map(|name| Some((name, self.inside.refs.get(name)?)))
    }

    pub(super) fn head_commit(&self) -> Option<&Oid> {
        self.inside.refs.resolve(self.inside.head.as_ref()?)
    }

    /// Commits that the host has in full, and that new ones are likely to build on.
    pub(super) fn known_commits(&self) -> BTreeSet<Oid> {
        let moving = self
            .names
            .iter()
            .filter(|name| self.inside.refs.get(name) != self.agreed.get(name));
        moving
            .filter_map(|name| self.host.refs.get(name))
            .chain(self.host.head_commit())
            .cloned()
            .collect()
    }

    /// The tips that the host must have before any of its refs can change.
    pub(super) fn offered_objects(&self, ledger: &Ledger) -> BTreeSet<Oid> {
        let offers = self
            .offers()
            .chain(self.strays.iter().map(|(name, (oid, _))| (name, oid)));
        let fresh = offers.filter(|(name, oid)| !ledger.is_parked(name, oid, &self.host.refs));
        let recorded = ledger
            .heads
            .as_ref()
            .and_then(|heads| heads.commit.as_ref());
        let head = self
            .head_commit()
            .filter(|commit| Some(*commit) != recorded);
        fresh.map(|(_, oid)| oid).chain(head).cloned().collect()
    }

    pub(super) fn is_fit_name(&self, pair: &Pair, name: &str) -> bool {
        let remotes: Vec<_> = pair
            .config
            .each("remote", "url")
            .map(|(remote, _)| remote.to_owned())
            .collect();
        decide::is_fit_name(name, &self.host.refs, &remotes)
    }

    /// Returns whether the sandbox has the host's commits. If not, another sync must follow.
    pub(super) fn lend_commits(&mut self, pair: &mut Pair) -> bool {
        let lent = pair
            .lend_commits(&self.host)
            .or_log("lend the host's objects");
        self.unfinished |= lent.is_none();
        lent.is_some()
    }

    pub(super) fn agree(&mut self, ledger: &mut Ledger, name: &str, value: Option<Oid>) {
        if value.is_none() {
            ledger.made.remove(name);
            ledger.pushable.remove(name);
        }
        self.agreed.set(name, value.clone());
        ledger.agreed.insert(name.to_owned(), value);
    }

    /// Whether neither side has this object.
    pub(super) fn is_missing(&self, oid: &Oid) -> bool {
        self.refused.get(oid).is_some_and(|it| !it.holds_work)
    }

    /// Whether the host refused this object. If so, that is recorded.
    pub(super) fn hold_back(&mut self, pair: &mut Pair, name: &str, oid: &Oid) -> bool {
        let Some(refusal) = self.refused.get(oid) else {
            return false;
        };
        if refusal.holds_work {
            let mut why = refusal.why.clone();
            if pair
                .private
                .is_shallower(&pair.checkout.repository.common_dir)
            {
                why +=
                    "; if a shallow fetch has cut its history, run `git fetch --unshallow` inside";
            }
            pair.journal
                .ledger
                .unsynced
                .insert(name.to_owned(), (oid.clone(), why));
        } else {
            self.warnings.push(format!("{name}: {}", refusal.why));
        }
        true
    }

    /// Tries them as one transaction, and then in halves, so that a failure holds back no other.
    /// Returns each with the reason, if it has failed.
    pub(super) fn update_host(
        &mut self,
        pair: &mut Pair,
        updates: &[Update],
    ) -> Result<Vec<(Update, Option<String>)>> {
        let (mut outcomes, mut pending) = (Vec::new(), vec![updates]);
        if !updates.is_empty() {
            pair.journal.announce(updates, None)?;
        }
        let began = Instant::now();
        while let Some(group) = pending.pop().filter(|group| !group.is_empty()) {
            match (pair.update_host(group), group) {
                (Ok(()), _) => {
                    for update in group {
                        self.host.refs.set(&update.name, update.new.clone());
                        outcomes.push((update.clone(), None));
                    }
                }
                (Err(_), [_, _, ..]) if began.elapsed() < SORTING_TIME => {
                    pending.extend(group.chunks(group.len().div_ceil(2)));
                }
                (Err(error), _) => {
                    tracing::debug!("cannot move {}: {error}", group[0].name);
                    self.unfinished = true;
                    outcomes.extend(group.iter().map(|it| (it.clone(), Some(error.to_string()))));
                }
            }
        }
        Ok(outcomes)
    }
}
