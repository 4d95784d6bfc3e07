//! Finds and removes the images that this user's builds made.

use cofferdam_runtime::Builder;
use cofferdam_runtime::builder::{Filter, Tagged};
use cofferdam_store::{Folders, Lock};

use crate::ImageError;
use crate::names::{self, ALIAS, OWNER_LABEL, digits};
use crate::records::Records;

/// While it exists, this user's builds wait.
pub struct Pruner<'a> {
    builder: &'a dyn Builder,
    records: Records,
    _lock: Lock,
}

impl<'a> Pruner<'a> {
    /// `None` while a build is under way, which may stand on any of the images, or another pruning.
    pub fn new(builder: &'a dyn Builder, folders: &Folders) -> Result<Option<Self>, ImageError> {
        let records = Records::new(folders);
        let lock = records.lock_for_pruning()?;
        Ok(lock.map(|lock| Self {
            builder,
            records,
            _lock: lock,
        }))
    }

    /// The tags of those that no container uses and that are not among the `kept` IDs.
    pub fn unused_images(&self, kept: &[String]) -> Result<Vec<String>, ImageError> {
        let built = self.builder.list(Filter::Label(OWNER_LABEL))?;
        let aliased = self.builder.list(Filter::TagPrefix(&names::tag(ALIAS)))?;
        let mut unused = Vec::new();
        for Tagged { id, tag } in built.into_iter().chain(aliased) {
            // The label alone says little: images built on ours inherit it, and other users share
            // the builder.
            if names::name(&tag).is_some_and(|name| self.records.owns(name))
                && !unused.contains(&tag)
                && !kept.iter().any(|kept| digits(kept) == digits(&id))
                && !self.builder.is_used(&id)?
            {
                unused.push(tag);
            }
        }
        Ok(unused)
    }

    /// What the builder keeps apart from its images, and no longer needs.
    pub fn collect(&self, kept: &[String], dry_run: bool) -> Result<Vec<String>, ImageError> {
        Ok(self.builder.collect(kept, dry_run)?)
    }

    /// Names that the user gave the image stay, and keep it.
    pub fn remove_image(&self, tag: &str) -> Result<(), ImageError> {
        Ok(self.builder.remove(tag)?)
    }
}
