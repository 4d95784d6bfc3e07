//! The `[worktree]` settings, and `--worktree`.

use std::path::{Component, Path, PathBuf};

use cofferdam_diagnostic::Failure;
use cofferdam_git::{GitError, Repository};
use serde::{Deserialize, Serialize};

use crate::{Folders, Purpose, Workspace};

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorktreeSettings {
    /// Where `--worktree` makes them.
    folder: Option<Anchored>,
    /// Globs of the ignored files that a new worktree gets.
    copy: Vec<String>,
    /// Globs that every run hides.
    hide: Vec<String>,
    shared_caches: Vec<InHome>,
}

/// An absolute path, or one that starts with `~/`.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "PathBuf")]
struct Anchored(PathBuf);

/// A folder below the sandbox's home, relative to it.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "PathBuf")]
struct InHome(PathBuf);

impl TryFrom<PathBuf> for Anchored {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        let anchored = path.is_absolute() || path.starts_with("~");
        anchored.then_some(Self(path)).ok_or("write an absolute path, or one that starts with ~/")
    }
}

impl TryFrom<PathBuf> for InHome {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        let plain = |below: &&Path| {
            below.file_name().is_some() && below.components().all(|part| matches!(part, Component::Normal(_)))
        };
        let below = path.strip_prefix("~").ok().filter(plain);
        below
            .map(|below| Self(below.to_owned()))
            .ok_or("write a folder below the sandbox's home, such as ~/.npm")
    }
}

/// The part of a plan that these settings decide.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WorktreePlan {
    pub(super) repository: Option<Repository>,
    pub(super) hide: Vec<String>,
    /// None lies in another.
    pub(super) caches: Vec<PathBuf>,
}

impl WorktreeSettings {
    /// These settings' globs of what to hide, and `more`.
    pub fn hide(&self, more: &[String]) -> Result<Vec<String>, GitError> {
        let mut hide = [&self.hide, more].concat();
        cofferdam_git::check_patterns(&hide)?;
        hide.sort();
        hide.dedup();
        Ok(hide)
    }

    pub(crate) fn plan(&self, workspace: &Workspace, hide: &[String]) -> Result<WorktreePlan, GitError> {
        let hide = self.hide(hide)?;
        let mut caches: Vec<PathBuf> = self.shared_caches.iter().map(|cache| cache.0.clone()).collect();
        caches.sort();
        caches.dedup_by(|later, earlier| later.starts_with(earlier));
        Ok(WorktreePlan { repository: workspace.repository.clone(), hide, caches })
    }

    /// The workspace of `branch`, in the repository of `start`, and what the user is to be told.
    /// For a preview, nothing is made.
    pub fn enter(
        &self,
        branch: &str,
        start: &Workspace,
        folders: &Folders,
        purpose: Purpose,
    ) -> Result<(Workspace, Vec<String>), Failure> {
        let source =
            start.repository.as_ref().ok_or_else(|| GitError::NoRepository { path: start.cwd.clone() })?;
        let folder = match &self.folder {
            Some(Anchored(path)) => folders.home.join(path.strip_prefix("~").unwrap_or(path)),
            None => folders.data.join("worktrees"),
        };
        let (repository, notices) = if purpose == Purpose::Preview {
            (source.worktree_for(branch, &folder)?, Vec::new())
        } else {
            source.ensure_worktree(branch, &folder, &self.copy)?
        };
        let root = repository.worktree().to_owned();
        let same_place =
            start.cwd.strip_prefix(&start.root).ok().and_then(|below| root.join(below).canonicalize().ok());
        let cwd =
            same_place.filter(|cwd| cwd.starts_with(&root) && cwd.is_dir()).unwrap_or_else(|| root.clone());
        Ok((Workspace { cwd, root, repository: Some(repository) }, notices))
    }
}
