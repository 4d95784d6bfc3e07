//! The entries that both indexes last had in common.

use std::sync::Arc;

use cofferdam_store::files;

use crate::disk;
use crate::error::Result;
use crate::sides::index::{self, Changes, Entries};
use crate::state::checkout::Checkout;

#[derive(Default)]
pub(super) struct Agreed {
    pub(super) entries: Arc<Entries>,
    /// Whether their file was damaged, so that nothing counts as agreed.
    pub(super) was_lost: bool,
    /// Whether `entries` differs from its file.
    unsaved: bool,
}

impl Agreed {
    pub(super) fn start(checkout: &Checkout, entries: Arc<Entries>) -> Result<Self> {
        files::save(&checkout.agreed_index(), entries.as_bytes())?;
        files::remove(&checkout.first_index())?;
        Ok(Self {
            entries,
            ..Self::default()
        })
    }

    pub(super) fn load(checkout: &Checkout) -> Result<Self> {
        let hash = checkout.repository.oid_length() / 2;
        let entries = match disk::read(&checkout.agreed_index())? {
            Some(bytes) => Entries::from_bytes(&bytes).map(Arc::new),
            None => disk::read(&checkout.first_index())?
                .and_then(|file| Some(index::parse(&file, hash, false).ok()?.entries)),
        };
        Ok(Self {
            was_lost: entries.is_none(),
            entries: entries.unwrap_or_default(),
            unsaved: false,
        })
    }

    pub(super) fn save(&mut self, checkout: &Checkout) -> Result<()> {
        if self.unsaved {
            files::replace(&checkout.agreed_index(), self.entries.as_bytes(), 0o600)?;
            self.unsaved = false;
        }
        Ok(())
    }

    /// Takes the changes that `result` shows, and returns the paths of the others.
    pub(super) fn take(&mut self, changes: Changes, result: &Arc<Entries>) -> Vec<Vec<u8>> {
        let (made, missed): (Changes, Changes) = changes
            .into_iter()
            .partition(|(path, entry)| result.get(path) == *entry);
        if !made.is_empty() {
            self.unsaved = true;
            self.entries = if result.changes_since(&self.entries) == made {
                result.clone()
            } else {
                self.entries.with(&made).into()
            };
        }
        missed.into_keys().collect()
    }
}
