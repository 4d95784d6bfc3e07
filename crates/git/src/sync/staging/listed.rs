//! An index file together with its entries.

use std::path::Path;

use cofferdam_store::Confined;

use crate::disk::{bytes_of, path_of};
use crate::error::Result;
use crate::refs::table::differing_keys;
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
        Ok(Self {
            listing: draft(pair, &file)?.list()?,
            file,
        })
    }

    /// For an index that may be damaged. One failure does not show that: git may have been killed.
    pub(super) fn of_suspect(pair: &Pair, file: IndexFile) -> Result<Self> {
        let draft = draft(pair, &file)?;
        Ok(Self {
            listing: draft.list().or_else(|_| draft.list())?,
            file,
        })
    }

    pub(super) fn is_of(&self, file: &IndexFile) -> bool {
        self.file.bytes == file.bytes
    }

    pub(super) fn changes_since(&self, agreed: &Entries) -> Changes {
        let paths = differing_keys(agreed, &self.listing.entries);
        paths
            .into_iter()
            .map(|path| (path.clone(), self.listing.entries.get(path).cloned()))
            .collect()
    }

    pub(super) fn lacks_any(&self, changes: &Changes) -> bool {
        changes
            .iter()
            .any(|(path, entry)| self.listing.entries.get(path) != entry.as_ref())
    }
}

pub(super) fn draft<'a>(pair: &'a Pair, file: &IndexFile) -> Result<Draft<'a>> {
    Draft::of(
        file,
        &pair.quarantine,
        pair.config.is_on("core.sparsecheckout"),
    )
}

/// The tracked paths that are hidden. Git inside would otherwise commit them as empty or deleted.
pub(super) fn masked<'a>(pair: &Pair, listing: &'a Listing) -> Vec<&'a Vec<u8>> {
    let mut masked = Vec::new();
    for top in &pair.checkout.hidden {
        let start = bytes_of(top);
        let near = listing
            .entries
            .range(start.to_vec()..)
            .take_while(|(path, _)| path.starts_with(start));
        let under =
            near.filter(|(path, entry)| entry.is_merged() && path_of(path).starts_with(top));
        masked.extend(under.map(|(path, _)| path));
    }
    masked
}

/// Git then neither reads these files, nor writes them back in a reset.
pub(super) fn mask(draft: &Draft<'_>, paths: &[&Vec<u8>]) -> Result<()> {
    draft.flag("--assume-unchanged", paths)?;
    draft.flag("--skip-worktree", paths)
}
