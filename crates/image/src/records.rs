//! What one user's builds share on disk.
//!
//! The state folder has an empty file for each name that they made. It proves that the image is
//! this user's, and is locked while the image is built. The folder's own lock keeps builds and
//! pruning apart. The cache has notes of the tag that each recipe last had, and of the vendors'
//! sites that did not answer then.

use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Folders, Lock, files};

use crate::choice::Silent;
use crate::{Budget, ImageError};

pub(crate) struct Records {
    owned: PathBuf,
    notes: PathBuf,
}

impl Records {
    pub(crate) fn new(folders: &Folders) -> Self {
        Self {
            owned: folders.state.join("images"),
            notes: folders.cache.join("images-1"),
        }
    }

    /// While it is held, nothing is pruned.
    pub(crate) fn lock_against_pruning(&self, budget: Budget) -> Result<Lock, ImageError> {
        self.prepare()?;
        await_lock(
            || Lock::try_share(&self.owned),
            budget,
            "the wait for `prune`",
            &|| {},
        )
    }

    /// `None` while a build or another pruning is under way.
    pub(crate) fn lock_for_pruning(&self) -> io::Result<Option<Lock>> {
        self.prepare()?;
        Lock::try_take(&self.owned)
    }

    /// Records the name as this user's, and keeps other builds of it waiting.
    pub(crate) fn claim(
        &self,
        name: &str,
        budget: Budget,
        on_wait: &dyn Fn(),
    ) -> Result<Lock, ImageError> {
        let step = "the wait for another build of the same image";
        await_lock(
            || Lock::try_take(&self.owned.join(name)),
            budget,
            step,
            on_wait,
        )
    }

    pub(crate) fn owns(&self, name: &str) -> bool {
        self.owned.join(name).is_file()
    }

    /// Only a guess: the caller checks it against the builder's answer.
    pub(crate) fn recall(&self, note: &str) -> Option<String> {
        files::optional(fs_err::read_to_string(self.notes.join(note)))
            .or_log("read an image's note")?
    }

    /// A note that cannot be written costs the next build one more call, and nothing else.
    pub(crate) fn remember(&self, note: &str, tag: &str) {
        fs_err::create_dir_all(&self.notes)
            .and_then(|()| files::replace_cache(&self.notes.join(note), tag.as_bytes()))
            .or_log("write an image's note");
    }

    /// Which sites were silent when the recipe was last built.
    pub(crate) fn recall_silent(&self, key: &str) -> Option<Silent> {
        Some(
            self.recall(&format!("{key}.silent"))?
                .lines()
                .map(str::to_owned)
                .collect(),
        )
    }

    pub(crate) fn remember_silent(&self, key: &str, silent: &Silent) {
        self.remember(
            &format!("{key}.silent"),
            &Vec::from_iter(silent.iter().cloned()).join("\n"),
        );
    }

    /// Version 0.1.0 kept its proof in the cache, as `NAME.lock`.
    fn prepare(&self) -> io::Result<()> {
        fs_err::create_dir_all(&self.owned)?;
        for old in files::children(&self.notes) {
            if let Some(name) = lock_name(&old) {
                fs_err::write(self.owned.join(name), "")?;
                fs_err::remove_file(&old).or_log("remove an old lock file");
            }
        }
        Ok(())
    }
}

fn lock_name(file: &Path) -> Option<&str> {
    file.file_name()?
        .to_str()?
        .strip_suffix(".lock")
        .filter(|name| !name.is_empty())
}

fn await_lock(
    attempt: impl Fn() -> io::Result<Option<Lock>>,
    budget: Budget,
    step: &str,
    on_wait: &dyn Fn(),
) -> Result<Lock, ImageError> {
    if let Some(lock) = attempt()? {
        return Ok(lock);
    }
    tracing::debug!("{step} begins");
    on_wait();
    while !budget.remaining().is_zero() {
        thread::sleep(Duration::from_millis(50));
        if let Some(lock) = attempt()? {
            return Ok(lock);
        }
    }
    Err(budget.spent(step.to_owned(), String::new()))
}
