//! The folder that a sandbox may change.

use std::path::{Path, PathBuf};

use cofferdam_spec::Name;

use super::repository::Repository;
use crate::error::{GitError, Result};

#[derive(Debug, Clone)]
pub struct Workspace {
    /// Where the command starts.
    pub cwd: PathBuf,
    /// The worktree's top, or `cwd` outside a repository.
    pub root: PathBuf,
    pub repository: Option<Repository>,
}

impl Workspace {
    /// The folder that stands for the project in all of its worktrees: the main checkout, if any.
    pub fn project(&self) -> &Path {
        let Some(common) = self.repository.as_ref().map(Repository::common_dir) else {
            return &self.root;
        };
        let checkout = common.parent().filter(|_| common.ends_with(".git"));
        checkout.unwrap_or(common)
    }

    pub fn around(folder: &Path) -> Result<Self> {
        let cwd = folder.canonicalize().map_err(|source| GitError::NoFolder {
            path: folder.to_owned(),
            source,
        })?;
        let repository = Repository::discover(&cwd)?;
        let root = repository
            .as_ref()
            .map_or(cwd.as_path(), Repository::worktree)
            .to_owned();
        Ok(Self {
            cwd,
            root,
            repository,
        })
    }

    pub fn git_dir(&self) -> Option<PathBuf> {
        self.repository
            .as_ref()
            .map(|repository| repository.git_dir().to_owned())
    }

    pub fn remote_urls(&self) -> Result<Vec<String>> {
        self.repository
            .as_ref()
            .map_or(Ok(Vec::new()), Repository::remote_urls)
    }

    /// The name of its sandbox, unless the user gives one.
    pub fn name(&self) -> Name {
        Name::of_workspace(&self.root)
    }
}
