//! An index file together with its entries.

use std::path::Path;
use std::sync::Arc;

use cofferdam_store::Confined;

use crate::disk::{bytes_of, path_of};
use crate::error::Result;
use crate::sides::index::{Changes, Draft, Entries, IndexFile, Listing};
use crate::sync::pair::Pair;

pub(super) struct Listed {
    pub(super) file: IndexFile,
    pub(super) listing: Listing,
}

impl Listed {
    pub(super) fn of_host(pair: &mut Pair, file: IndexFile) -> Result<Self> {
        let git_dir = Confined::open(&pair.checkout.repository.git_dir)?;
        pair.quarantine
            .take_shared_indexes(&git_dir, Path::new(""))?;
        Self::of(pair, file)
    }

    pub(super) fn of(pair: &Pair, file: IndexFile) -> Result<Self> {
        let sparse = pair.config.is_on("core.sparsecheckout");
        Ok(Self {
            listing: file.list(&pair.quarantine, sparse)?,
            file,
        })
    }

    /// Lets git change it.
    pub(super) fn edited(
        &self,
        pair: &Pair,
        edit: impl FnOnce(&Draft<'_>) -> Result<()>,
    ) -> Result<Self> {
        let draft = Draft::of(&self.file, &pair.quarantine)?;
        edit(&draft)?;
        Self::of(pair, draft.file()?)
    }

    /// Holds no second copy of the same entries.
    pub(super) fn share(&mut self, entries: &Arc<Entries>) {
        if self.listing.entries == *entries {
            self.listing.entries = entries.clone();
        }
    }

    pub(super) fn is_of(&self, file: &IndexFile) -> bool {
        self.file.bytes == file.bytes
    }

    pub(super) fn lacks_any(&self, changes: &Changes) -> bool {
        changes
            .iter()
            .any(|(path, entry)| self.listing.entries.get(path) != *entry)
    }
}

/// The tracked paths that are hidden. Git inside would otherwise commit them as empty or deleted.
pub(super) fn masked<'a>(pair: &Pair, listing: &'a Listing) -> Vec<&'a [u8]> {
    let mut masked = Vec::new();
    for top in &pair.checkout.hidden {
        let start = bytes_of(top);
        let near = listing
            .entries
            .starting_at(start)
            .take_while(|(path, _)| path.starts_with(start));
        let under =
            near.filter(|(path, entry)| entry.is_merged() && path_of(path).starts_with(top));
        masked.extend(under.map(|(path, _)| path));
    }
    masked
}

/// Git then neither reads these files, nor writes them back in a reset.
pub(super) fn mask(draft: &Draft<'_>, paths: &[&[u8]]) -> Result<()> {
    draft.flag("--assume-unchanged", paths)?;
    draft.flag("--skip-worktree", paths)
}
