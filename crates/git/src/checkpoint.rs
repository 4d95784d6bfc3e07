//! Snapshots of a workspace, its index and its HEAD, from which lost work comes back.
//!
//! They belong to the workspace and not to a sandbox, so they outlast `--rm`.

mod blobs;
mod listing;
mod restore;
mod shelf;
mod take;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cofferdam_store::{Listings, files};

pub use self::restore::Restored;
use self::shelf::Shelf;
pub use self::shelf::{Checkpoint, Moment};
use crate::disk;
use crate::error::{GitError, Result};
use crate::repo::hide::{Hiding, hidden_paths};
use crate::repo::repository::Repository;

/// Checkpoints and shared packs that no run has used for this long are left over.
const UNUSED: Duration = Duration::from_hours(14 * 24);

/// A branch's full name and a commit, which spare a checkpoint the question to git.
pub(crate) type KnownHead = (Option<String>, String);

#[derive(Debug, Clone)]
pub struct Checkpoints {
    folder: PathBuf,
    workspace: PathBuf,
    /// The workspace's own comes first, and then its submodules'.
    repositories: Vec<Repository>,
    /// What a walk just before has seen.
    pub(crate) listings: Listings,
}

impl Checkpoints {
    /// `shared` is as in an [`crate::IsolationPlan`].
    pub fn of(shared: &Path, workspace: &Path, repository: Option<&Repository>) -> Self {
        let all = repository.map(|own| [vec![own.clone()], own.submodules()].concat());
        Self::with(shared, workspace, all.unwrap_or_default())
    }

    pub(crate) fn with(shared: &Path, workspace: &Path, repositories: Vec<Repository>) -> Self {
        Self {
            folder: shared
                .join("checkpoints")
                .join(disk::digest(disk::bytes_of(workspace))),
            workspace: workspace.to_owned(),
            repositories,
            listings: Listings::default(),
        }
    }

    /// The oldest is first.
    pub fn list(&self) -> Result<Vec<Checkpoint>> {
        Shelf::read(&self.folder)
    }

    /// Takes one, unless nothing has changed since the last. It holds nothing at or below `hidden`.
    /// Returns the paths that are too large to keep, and were not the last time.
    pub(crate) fn take(
        &self,
        moment: Moment,
        hidden: &[PathBuf],
        head: Option<KnownHead>,
    ) -> Result<Vec<PathBuf>> {
        let mut shelf = Shelf::open(&self.folder)?;
        Ok(take::take(self, &mut shelf, moment, hidden, head)?.1)
    }

    /// What the last run had hidden, and the credential files that it did not have.
    fn hidden_now(&self, shelf: &Shelf) -> Result<Vec<PathBuf>> {
        let mut hidden = hidden_paths(&self.workspace, &Hiding::default())?;
        if let Some(last) = shelf.list().last() {
            let known = shelf.listing(last.id).unwrap_or_default();
            hidden.retain(|it| {
                !known.contains_key(disk::bytes_of(
                    it.strip_prefix(&self.workspace).unwrap_or(it),
                ))
            });
            hidden.extend(last.hidden.iter().map(|it| self.workspace.join(it)));
        }
        hidden.sort();
        hidden.dedup();
        Ok(hidden)
    }

    /// Goes back to `id`, or to the newest that differs. It first takes one, of what it leaves.
    pub(crate) fn restore(&self, id: Option<u64>) -> Result<Restored> {
        let mut shelf = Shelf::open(&self.folder)?;
        if shelf.list().is_empty() || id.is_some_and(|id| shelf.list().iter().all(|it| it.id != id))
        {
            return Err(GitError::NoCheckpoint { id });
        }
        let hidden = self.hidden_now(&shelf)?;
        let (now, _) = take::take(self, &mut shelf, Moment::Undo, &hidden, None)?;
        let is_wanted = |it: &&Checkpoint| match id {
            Some(id) => it.id == id,
            None => !restore::are_alike(self, &shelf, &now, it),
        };
        let wanted = shelf.list().iter().rfind(is_wanted);
        restore::restore(
            self,
            &shelf,
            &now,
            wanted.ok_or(GitError::NoCheckpoint { id })?,
        )
    }
}

/// The folders in `shared` that `prune` may delete.
pub fn unused(shared: &Path) -> Vec<PathBuf> {
    let is_old = |folder: &PathBuf| {
        let changed = folder.metadata().and_then(|found| found.modified());
        changed.is_ok_and(|time| time + UNUSED < SystemTime::now())
    };
    let kinds = ["checkpoints", "objects"].into_iter();
    kinds
        .flat_map(|kind| files::children(&shared.join(kind)))
        .filter(is_old)
        .collect()
}
