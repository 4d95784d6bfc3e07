//! Where a worktree's task came from, and how much of it has landed.
//!
//! It is kept in the worktree's git dir, which no sandbox reaches, and which goes when the worktree does.

use serde::{Deserialize, Serialize};

use super::repository::Repository;
use crate::disk::stored;
use crate::error::Result;

const FILE: &str = "cofferdam.json";

/// Branches go by their full names.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Origin {
    pub(crate) made_worktree: bool,
    pub(crate) made_branch: Option<String>,
    /// The branch to land on.
    pub(crate) onto: Option<String>,
    /// The commit that a new branch began at.
    pub(crate) start: Option<String>,
    /// Each is written before its branch moves, so it counts only if that branch has its result.
    pub(crate) landings: Vec<Landed>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Landed {
    pub(crate) commit: String,
    pub(crate) result: String,
}

impl Origin {
    pub(crate) fn load(repository: &Repository) -> Result<Self> {
        Ok(stored::load(&repository.git_dir.join(FILE))?.unwrap_or_default())
    }

    pub(crate) fn save(&self, repository: &Repository) -> Result<()> {
        stored::save(&repository.git_dir.join(FILE), self)
    }
}
