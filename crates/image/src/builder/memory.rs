//! What builds share through the cache folder: locks, and the tag that each recipe last had.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use super::Builder;
use crate::feature::files::digest;
use crate::plan::Plan;
use crate::{Event, ImageError};

/// The number is the format's version.
const FOLDER: &str = "images-1";

impl Builder<'_> {
    /// Held until the file is dropped or the process dies.
    pub(super) fn lock(&self, name: &str) -> Result<File, ImageError> {
        let file = fs_err::File::create(self.folder()?.join(format!("{name}.lock")))?.into_file();
        let mut waiting = false;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) if self.remaining().is_zero() => {
                    return Err(
                        self.timeout("the wait for another build of the same image".into(), String::new())
                    );
                }
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(50)),
            }
            if !std::mem::replace(&mut waiting, true) {
                (self.report)(Event::Waiting);
            }
        }
    }

    /// Every build leaves its lock file behind.
    pub(super) fn has_built(&self, hash: &str) -> bool {
        self.cache.join(FOLDER).join(format!("{hash}.lock")).exists()
    }

    /// The name of a recipe's note. `draft` is its plan on a blank base.
    pub(super) fn note(&self, base: &str, draft: &Plan) -> String {
        digest([self.engine.kind().program(), base, &draft.hash])
    }

    /// Only a guess: the caller checks it against the engine's answer.
    pub(super) fn recall(&self, note: &str) -> Option<String> {
        std::fs::read_to_string(self.cache.join(FOLDER).join(note)).ok()
    }

    /// A note that cannot be written costs the next build one more call, and nothing else.
    pub(super) fn remember(&self, note: &str, tag: &str) {
        let _ = self.folder().and_then(|folder| {
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(tag.as_bytes())?;
            Ok(file.persist(folder.join(note))?)
        });
    }

    fn folder(&self) -> io::Result<PathBuf> {
        let folder = self.cache.join(FOLDER);
        fs_err::create_dir_all(&folder).map(|()| folder)
    }
}
