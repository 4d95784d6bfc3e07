//! The images and layers of sandboxes that run with no engine. Many processes share it.
//!
//! ```text
//! index.json       which images there are, and their names
//! images/HEX.json  an image's configuration and the keys of its layers
//! layers/KEY/t     a layer's tree
//! recipes/HASH     the key of a built layer
//! drafts/, trash/  layers on their way in, and out
//! hold, locks/     the lock against collection, and those of the index and of layers
//! ```
//!
//! Each thing appears by one rename, after all that it refers to. A layer's files may belong to
//! subordinate ids, so only the [`Worker`] reads, writes or removes them.

mod collect;
mod error;
mod images;
mod import;
mod index;
mod install;
mod layers;
mod manifest;
mod pull;
mod push;
mod reference;
mod stream;
mod worker;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use cofferdam_store::Lock;

pub use error::DepotError;
pub use images::Stored;
pub use layers::Draft;
pub use worker::{Work, Worker};

pub type Result<T, E = DepotError> = std::result::Result<T, E>;

/// Takes the bytes that are done, and how many there are in all, or 0 if that is unknown. It is
/// called on the caller's thread.
pub type Progress<'a> = &'a dyn Fn(u64, u64);

const FOLDERS: [&str; 6] = ["drafts", "images", "layers", "locks", "recipes", "trash"];

#[derive(Clone)]
pub struct Depot {
    root: PathBuf,
    worker: Worker,
}

/// Nothing is collected while one exists.
#[derive(Debug)]
pub struct Hold(#[expect(dead_code, reason = "dropping it is what releases")] Lock);

impl Depot {
    /// It has no effects.
    pub fn new(root: PathBuf, worker: Worker) -> Self {
        Self { root, worker }
    }

    pub fn hold(&self) -> Result<Hold> {
        cofferdam_store::make_private(&self.root)?;
        for folder in FOLDERS {
            fs_err::create_dir_all(self.root.join(folder))?;
        }
        wait(&self.root.join("hold"), Lock::try_share, None).map(Hold)
    }

    fn lock(&self, name: &str, deadline: Option<Instant>) -> Result<Lock> {
        wait(
            &self.root.join("locks").join(name),
            Lock::try_take,
            deadline,
        )
    }

    /// It has no name, so a kill leaves nothing of it.
    fn scratch_file(&self) -> io::Result<std::fs::File> {
        tempfile::tempfile_in(self.root.join("drafts"))
    }
}

fn wait(
    path: &Path,
    take: fn(&Path) -> io::Result<Option<Lock>>,
    deadline: Option<Instant>,
) -> Result<Lock> {
    Lock::wait_for(path, take, deadline).map_err(|error| match error.kind() {
        io::ErrorKind::TimedOut => {
            DepotError::Late(format!("another cofferdam holds {}", path.display()))
        }
        _ => error.into(),
    })
}
