//! One worktree that a sandbox works on, and where its files are kept.

use std::path::{Path, PathBuf};

use cofferdam_store::files;
use serde::{Deserialize, Serialize};

use crate::disk::stored;
use crate::error::Result;
use crate::refs::names::{PARKING, Scope};
use crate::repo::repository::Repository;

const FILE: &str = "checkout.json";

/// The workspace's own worktree, or that of one of its submodules.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Checkout {
    pub(crate) sandbox: String,
    pub(crate) repository: Repository,
    pub(crate) folder: PathBuf,
    /// The packs that the repository's sandboxes share. A run that has ended needs none.
    #[serde(default)]
    pub(crate) published: PathBuf,
    pub(crate) pin: PathBuf,
    /// Where the pin is mounted.
    pub(crate) pin_inside: PathBuf,
    /// The submodules that are checkouts too, relative to the worktree.
    #[serde(with = "crate::disk::spelling::paths")]
    pub(crate) submodules: Vec<PathBuf>,
    /// The paths that are masked inside, relative to the worktree.
    #[serde(with = "crate::disk::spelling::paths")]
    pub(crate) hidden: Vec<PathBuf>,
}

/// The folder of each checkout that `store` has ever had.
pub(crate) fn folders(store: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::children(store).filter(|folder| private(folder).is_dir())
}

pub(crate) fn private(folder: &Path) -> PathBuf {
    folder.join("private")
}

impl Checkout {
    /// Keeps a copy in its own folder, for when the run's record is lost.
    pub(crate) fn save(&self) -> Result<()> {
        stored::save(&self.folder.join(FILE), self)
    }

    pub(crate) fn load(folder: &Path) -> Result<Option<Self>> {
        stored::load(&folder.join(FILE))
    }

    /// The one folder here that the sandbox can write to as its git dir.
    pub(crate) fn private(&self) -> PathBuf {
        private(&self.folder)
    }

    /// What the worktree's `.git` file holds inside.
    pub(crate) fn git_file(&self) -> PathBuf {
        self.folder.join("git-file")
    }

    /// The packed refs that the sandbox started with.
    pub(crate) fn first_refs(&self) -> PathBuf {
        self.folder.join("first-refs")
    }

    /// A stored run may have an index here in place of [`Self::agreed_index`].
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
        Scope {
            parking: format!("{PARKING}{}/", self.sandbox),
        }
    }
}
