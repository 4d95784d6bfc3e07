//! The index that a run starts with. Listing a large one is slow, so that waits where it safely can.

use std::path::PathBuf;

use super::{Known, Staging, mask};
use crate::error::{GitError, Result};
use crate::files::{self, path_of};
use crate::index::{self, Changes, IndexFile};
use crate::ledger::Unit;
use crate::mirror::Mirror;

impl Staging {
    /// Takes up what a process that has died last agreed on.
    pub(in crate::mirror) fn load(&mut self, unit: &Unit) -> Result<()> {
        match files::read(&unit.agreed_index())? {
            Some(bytes) => self.agreed = index::deserialize(&bytes),
            None => {
                self.unlisted =
                    Some(IndexFile { bytes: fs_err::read(unit.first_index())?, ..IndexFile::absent() })
            }
        }
        Ok(())
    }

    /// Whether `file` is still the first index, and that has not been listed.
    pub(super) fn is_untouched(&self, file: Option<&IndexFile>) -> bool {
        self.unlisted.as_ref().zip(file).is_some_and(|(first, file)| first.bytes == file.bytes)
    }
}

impl Mirror {
    /// The sandbox gets the host's file, with its stat data, so its first `git status` reads no content.
    pub(in crate::mirror) fn seed_index(&mut self, notices: &mut Vec<String>) -> Result<()> {
        let mut file = self.host.index()?;
        let is_split = self.give_shared_indexes()?;
        // Masks and gitlinks must be seen to before a command runs, and git may delete a shared index.
        if self.unit.hidden.is_empty() && !file.may_hold_gitlink() && !is_split {
            files::remove(&self.unit.agreed_index())?;
            files::write_anew(&self.unit.first_index(), &file.bytes)?;
            self.give_index(&file)?;
            self.staging.unlisted = Some(file);
            return Ok(());
        }
        let host = self.list_host(file.clone())?;
        let masked = self.masked(&host.listing);
        if let Some(first) = masked.first() {
            notices.push(format!(
                "{} is hidden but tracked, so git inside can still show it",
                path_of(first).display()
            ));
            let draft = self.draft(&file)?;
            mask(&draft, &masked)?;
            file = draft.into_file()?;
        }
        self.give_index(&file)?;
        files::write_anew(&self.unit.agreed_index(), &index::serialize(&host.listing.entries))?;
        self.staging.agreed = host.listing.entries.clone();
        self.staging.inside = Some(Known { file, listing: host.listing.clone() });
        self.staging.host = Some(host);
        Ok(())
    }

    fn give_index(&self, file: &IndexFile) -> Result<()> {
        if !file.bytes.is_empty() {
            self.private
                .top
                .lock(self.private.admin.join("index"))?
                .commit(&file.bytes, Some(file.modified))?;
        }
        Ok(())
    }

    /// Returns whether the host has any.
    fn give_shared_indexes(&self) -> Result<bool> {
        let git_dir = &self.unit.repository.git_dir;
        let names: Vec<PathBuf> = files::children(git_dir)
            .filter_map(|path| path.file_name().map(PathBuf::from))
            .filter(|name| files::bytes_of(name).starts_with(b"sharedindex."))
            .collect();
        for name in &names {
            self.private.top.write(self.private.admin.join(name), fs_err::read(git_dir.join(name))?)?;
        }
        Ok(!names.is_empty())
    }

    /// Closes the gitlinks that the host's index holds. Returns whether another git was in the way.
    pub(crate) fn close_gitlinks(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.index_locked) {
            self.follow_host(self.host.index()?)?;
        }
        self.send_entries(Changes::new())?;
        Ok(self.index_locked)
    }

    /// Lists the first index now, so that the first change need not wait for that.
    pub(crate) fn list_ahead(&mut self) -> Result<()> {
        if self.staging.unlisted.is_some() && self.unit.repository.git_dir.exists() {
            self.follow_host(self.host.index()?)?;
        }
        Ok(())
    }

    /// The host's index must have been listed.
    pub(super) fn list_first(&mut self) -> Result<()> {
        let Some(first) = &self.staging.unlisted else { return Ok(()) };
        let listing = match &self.staging.host {
            Some(host) if host.file.bytes == first.bytes => Some(host.listing.clone()),
            // It was damaged, and the host's has been made anew. Commits must not wait on it for ever.
            _ => match self.list_suspect(first) {
                Err(GitError::Failed { .. }) => None,
                listing => Some(listing?),
            },
        };
        self.staging.first_damaged = listing.is_none();
        let known = self.staging.unlisted.take().zip(listing).map(|(file, listing)| Known { file, listing });
        self.staging.agreed = known.as_ref().map(|known| known.listing.entries.clone()).unwrap_or_default();
        self.staging.inside = known;
        Ok(())
    }
}
