//! What is remembered about one worktree between syncs and between runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::refs::decide::Reason;
use crate::refs::names::{BRANCHES, Head, Oid};
use crate::refs::table::Refs;
use crate::repo::config::Config;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ledger {
    pub(crate) started_on: Option<String>,
    /// The branches that were made inside.
    pub(crate) made: BTreeSet<String>,
    /// Those of them that it created on a remote, or started a run on. Another may be someone
    /// else's there.
    pub(crate) pushable: BTreeSet<String>,
    /// The latest commits that it was allowed to push, by branch.
    pub(crate) sent: BTreeMap<String, Vec<Oid>>,
    /// The commit that this run started at.
    pub(crate) start: Option<Oid>,
    /// The refs' agreed values, where they are not those of the run's first refs.
    pub(crate) agreed: BTreeMap<String, Option<Oid>>,
    pub(crate) heads: Option<Heads>,
    /// By the name that it has inside.
    pub(crate) parked: BTreeMap<String, Parked>,
    /// Parked work that the sandbox has since moved away from.
    pub(crate) abandoned: Vec<(String, Parked)>,
    /// Work that only the private git dir holds, by the name that it has inside.
    pub(crate) unsynced: BTreeMap<String, (Oid, String)>,
    /// The settings that the sandbox was given.
    pub(crate) given: Config,
    /// The names of the hooks that it was given.
    #[serde(with = "crate::disk::spelling::paths")]
    pub(crate) hooks: Vec<PathBuf>,
    /// The upstreams that have been recorded on the host in this run, as remote and ref.
    pub(crate) upstreams: BTreeMap<String, (String, String)>,
    /// The gitlinks that we have told the host's git not to look into.
    pub(crate) closed_gitlinks: BTreeSet<Vec<u8>>,
    /// Written before the host's refs are changed, and cleared with the outcome.
    pub(crate) intent: Option<Intent>,
}

/// Where each side's HEAD was when they last corresponded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Heads {
    pub(crate) inside: Head,
    pub(crate) commit: Option<Oid>,
    pub(crate) host: Head,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parked {
    pub(crate) at: String,
    pub(crate) oid: Oid,
    pub(crate) reason: Reason,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub(crate) began: SystemTime,
    pub(crate) updates: Vec<Update>,
    pub(crate) heads: Option<Heads>,
}

/// A compare-and-swap of one ref. `None` stands for its absence.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Update {
    pub(crate) name: String,
    pub(crate) old: Option<Oid>,
    pub(crate) new: Option<Oid>,
}

impl Ledger {
    /// Counts as agreed those changes of an interrupted sync that the host shows.
    pub(crate) fn resolve_intent(&mut self, refs: &Refs, head: Option<&Head>) {
        let Some(Intent { updates, heads, .. }) = self.intent.take() else {
            return;
        };
        for Update { name, old, new } in updates {
            if name.starts_with(BRANCHES) && refs.get(&name) == new.as_ref() {
                if old.is_none() {
                    self.made.insert(name.clone());
                }
                self.agreed.insert(name, new);
            }
        }
        if let Some(heads) = heads.filter(|heads| head == Some(&heads.host)) {
            self.heads = Some(heads);
        }
    }

    pub(crate) fn is_parked(&self, name: &str, oid: &Oid, host: &Refs) -> bool {
        self.parked
            .get(name)
            .is_some_and(|parked| parked.oid == *oid && host.get(&parked.at) == Some(oid))
    }

    pub(crate) fn owns(&self, name: &str) -> bool {
        self.started_on.as_deref() == Some(name) || self.made.contains(name)
    }

    pub(crate) fn owned(&self) -> impl Iterator<Item = &String> {
        self.made.iter().chain(
            self.started_on
                .iter()
                .filter(|name| !self.made.contains(*name)),
        )
    }
}
