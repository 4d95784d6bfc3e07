//! What git tracks, ignores and would hide in a workspace, for one that is copied.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::git_dir::general_excludes;
use crate::disk::{self, Stamp};
use crate::error::Result;
use crate::repo::command::records;
use crate::repo::credentials;
use crate::repo::hide::{self, Hiding};
use crate::repo::repository::Repository;

const MAX_CHECKOUTS: usize = 1000;

/// Of one checkout. Paths are relative to the workspace.
pub struct Tracking {
    pub folder: Vec<u8>,
    pub tracked: BTreeSet<Vec<u8>>,
    /// The user's ignore rules and the repository's, which no `.gitignore` holds.
    pub excludes: Vec<u8>,
    repository: Repository,
    index: Option<Stamp>,
}

impl Tracking {
    /// `all` is empty at first. The submodules are those that are checked out then.
    pub fn refresh(all: &mut Vec<Self>, own: &Repository) -> Result<()> {
        let mut pending = Vec::from_iter(all.is_empty().then(|| own.clone()));
        while let Some(repository) = pending.pop().filter(|_| all.len() < MAX_CHECKOUTS) {
            pending.extend(repository.submodules());
            let folder = repository.worktree.strip_prefix(&own.worktree);
            all.push(Self {
                folder: disk::bytes_of(folder.unwrap_or(Path::new(""))).to_vec(),
                tracked: BTreeSet::new(),
                excludes: general_excludes(&repository, &repository.config()?)?,
                repository,
                index: None,
            });
        }
        for it in all {
            let index = it.repository.git_dir.join("index").metadata().ok();
            if index.is_some() && (it.index.is_none() || it.index != index.as_ref().map(Stamp::of))
            {
                let listed = it
                    .repository
                    .git()
                    .work_tree(&it.repository.worktree)
                    .args(["ls-files", "-z"])
                    .run()?;
                let slash = if it.folder.is_empty() { "" } else { "/" };
                let whole = |name| [&it.folder, slash.as_bytes(), name].concat();
                it.tracked = records(&listed).map(whole).collect();
                it.index = index.as_ref().and_then(Stamp::settled);
            }
        }
        Ok(())
    }
}

impl Hiding {
    /// Those of the paths that a start would mask.
    pub fn among<'a>(
        &self,
        paths: impl Iterator<Item = &'a PathBuf>,
        workspace: &Path,
        checkouts: &[Tracking],
    ) -> Result<Vec<PathBuf>> {
        let globs = hide::compile(&self.hide)?;
        let (named, mut others): (Vec<_>, Vec<_>) =
            (paths.cloned()).partition(|it| hide::matches_within(&globs, workspace, it));
        others.retain(|it| {
            let is_direct = || it.canonicalize().is_ok_and(|real| real == *it);
            it.file_name().is_some_and(credentials::may_name_one)
                && is_direct()
                && credentials::holds_one(it)
        });
        let repositories = Vec::from_iter(checkouts.iter().map(|it| &it.repository));
        Ok([named, self.untracked(others, workspace, &repositories)?].concat())
    }
}
