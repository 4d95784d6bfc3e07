//! What is kept of a worktree's approvals.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cofferdam_store::{Folders, Keyed};
use serde::{Deserialize, Serialize};

use crate::Inputs;

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Approved {
    /// The content that each file had when it was last built or agreed to.
    pub(crate) known: Inputs,
    /// By configuration. The empty path stands for the files that the command line names.
    pub(crate) builds: BTreeMap<PathBuf, Build>,
}

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Build {
    /// What it last read. Taking one away is a change too.
    pub(crate) used: BTreeSet<PathBuf>,
    /// What it was refused for.
    pub(crate) suspect: BTreeSet<PathBuf>,
}

impl Approved {
    pub(crate) fn file(folders: &Folders, root: &Path) -> Keyed<Self> {
        Keyed::new(&folders.state.join("approvals"), root)
    }
}

/// Before `approvals`, each configuration and each worktree's command line had one of these.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct OldApproval {
    pub(crate) known: Inputs,
    #[serde(flatten)]
    pub(crate) build: Build,
}

/// A project's record, which held its approval.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct OldRecord {
    pub(crate) approval: Option<OldApproval>,
}

pub(crate) const OLD_RECORDS: &str = "projects";
pub(crate) const OLD_NAMED: &str = "named-inputs";
