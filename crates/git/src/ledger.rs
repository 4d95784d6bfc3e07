//! What is remembered about one worktree between syncs and between runs. The sandbox cannot reach it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::Repository;
use crate::config::Config;
use crate::decide::Reason;
use crate::host::Update;
use crate::names::{Head, Oid, PARKING, Scope};

/// The worktree or one of its submodules, and where its files are kept.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Unit {
    pub(crate) sandbox: String,
    pub(crate) repository: Repository,
    pub(crate) folder: PathBuf,
    pub(crate) pin: PathBuf,
    /// Where the pin is mounted.
    pub(crate) pin_inside: PathBuf,
    /// The submodules that are units too, relative to the worktree.
    pub(crate) submodules: Vec<PathBuf>,
    /// The paths that are masked inside, relative to the worktree.
    pub(crate) hidden: Vec<PathBuf>,
}

impl Unit {
    /// The one folder here that the sandbox can write to as its git dir.
    pub(crate) fn private(&self) -> PathBuf {
        self.folder.join("private")
    }

    /// What the worktree's `.git` file holds inside.
    pub(crate) fn git_file(&self) -> PathBuf {
        self.folder.join("git-file")
    }

    pub(crate) fn ledger(&self) -> PathBuf {
        self.folder.join("ledger.json")
    }

    /// The packed refs that the sandbox started with.
    pub(crate) fn first_refs(&self) -> PathBuf {
        self.folder.join("first-refs")
    }

    /// The index that the sandbox started with. It counts only while there is no [`Self::agreed_index`].
    pub(crate) fn first_index(&self) -> PathBuf {
        self.folder.join("first-index")
    }

    pub(crate) fn agreed_index(&self) -> PathBuf {
        self.folder.join("agreed-index")
    }

    pub(crate) fn quarantine(&self) -> PathBuf {
        self.folder.join("quarantine")
    }

    pub(crate) fn scope(&self) -> Scope {
        Scope { parking: format!("{PARKING}{}/", self.sandbox) }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ledger {
    pub(crate) started_on: Option<String>,
    /// The branches that were made inside.
    pub(crate) made: BTreeSet<String>,
    /// Those of them that it created on a remote, or started a run on. Another may be someone else's there.
    pub(crate) pushable: BTreeSet<String>,
    /// The commit that this run started at.
    pub(crate) start: Option<Oid>,
    /// The refs' agreed values, where they are not those of [`Unit::first_refs`].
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

impl Ledger {
    pub(crate) fn owns(&self, name: &str) -> bool {
        self.started_on.as_deref() == Some(name) || self.made.contains(name)
    }

    pub(crate) fn owned(&self) -> impl Iterator<Item = &String> {
        self.made.iter().chain(self.started_on.iter().filter(|name| !self.made.contains(*name)))
    }
}
