//! The entries that both indexes last had in common.

use cofferdam_store::files;

use crate::disk;
use crate::error::Result;
use crate::sides::index::{self, Changes, Entries, IndexFile};
use crate::state::checkout::Checkout;

#[derive(Default)]
pub(super) struct Agreed {
    /// What both sides started with, until it is listed into `entries`.
    pub(super) unlisted: Option<IndexFile>,
    pub(super) entries: Entries,
    /// Whether `entries` differs from its file.
    unsaved: bool,
}

impl Agreed {
    pub(super) fn start_unlisted(checkout: &Checkout, first: IndexFile) -> Result<Self> {
        files::remove(&checkout.agreed_index())?;
        disk::write_anew(&checkout.first_index(), &first.bytes)?;
        Ok(Self {
            unlisted: Some(first),
            ..Self::default()
        })
    }

    pub(super) fn start_listed(checkout: &Checkout, entries: Entries) -> Result<Self> {
        disk::write_anew(&checkout.agreed_index(), &index::serialize(&entries))?;
        Ok(Self {
            entries,
            ..Self::default()
        })
    }

    pub(super) fn load(checkout: &Checkout) -> Result<Self> {
        if let Some(bytes) = disk::read(&checkout.agreed_index())? {
            return Ok(Self {
                entries: index::deserialize(&bytes),
                ..Self::default()
            });
        }
        let bytes = fs_err::read(checkout.first_index())?.into();
        Ok(Self {
            unlisted: Some(IndexFile {
                bytes,
                ..IndexFile::absent()
            }),
            ..Self::default()
        })
    }

    pub(super) fn save(&mut self, checkout: &Checkout) -> Result<()> {
        if self.unsaved {
            files::replace_cache(&checkout.agreed_index(), &index::serialize(&self.entries))?;
            self.unsaved = false;
        }
        Ok(())
    }

    /// Whether `file` is still the first index, and that has not been listed.
    pub(super) fn is_untouched(&self, file: Option<&IndexFile>) -> bool {
        self.unlisted
            .as_ref()
            .zip(file)
            .is_some_and(|(first, file)| first.bytes == file.bytes)
    }

    /// Takes the changes that `result` shows, and returns the paths of the others.
    pub(super) fn take(&mut self, changes: Changes, result: &Entries) -> Vec<Vec<u8>> {
        let (made, missed): (Changes, Changes) = changes
            .into_iter()
            .partition(|(path, entry)| result.get(path) == entry.as_ref());
        self.unsaved |= !made.is_empty();
        for (path, entry) in made {
            match entry {
                Some(entry) => self.entries.insert(path, entry),
                None => self.entries.remove(&path),
            };
        }
        missed.into_keys().collect()
    }
}
