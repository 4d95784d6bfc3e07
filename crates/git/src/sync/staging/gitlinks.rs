//! The host's `git status` would obey the settings of a repository planted at a gitlink. So during
//! a run each is closed: marked assume-unchanged in the host's index.

use std::collections::BTreeSet;

use super::listed::Listed;
use crate::disk::{self, path_of};
use crate::error::Result;
use crate::sides::index::{Draft, Listing};
use crate::sync::pair::Pair;

/// The gitlinks that are open, and are no submodule with a private git dir of its own.
pub(super) fn exposed(pair: &Pair, listing: &Listing) -> BTreeSet<Vec<u8>> {
    let foreign = |path: &&Vec<u8>| {
        !pair
            .checkout
            .submodules
            .iter()
            .any(|known| known == path_of(path))
    };
    listing
        .open_gitlinks
        .iter()
        .filter(foreign)
        .cloned()
        .collect()
}

/// Lets the host's git look into gitlinks again, now that what lies in them is harmless.
pub(in crate::sync) fn open(pair: &mut Pair) -> Result<()> {
    if pair.journal.ledger.closed_gitlinks.is_empty() || !pair.checkout.repository.git_dir.exists()
    {
        return Ok(());
    }
    let host = Listed::of_host(pair, pair.host.index()?)?;
    // A `.git` file that leads nowhere would make `git status` fail.
    let dangling = |path: &[u8]| {
        let marker = pair
            .checkout
            .repository
            .worktree
            .join(path_of(path))
            .join(".git");
        marker.is_file()
            && disk::read_pointer(&marker, "gitdir: ").is_none_or(|target| !target.exists())
    };
    let tracked = |path: &&Vec<u8>| {
        host.listing
            .entries
            .get(path)
            .is_some_and(|entry| entry.is_gitlink())
    };
    let (kept, opened): (Vec<_>, Vec<_>) = pair
        .journal
        .ledger
        .closed_gitlinks
        .iter()
        .filter(tracked)
        .partition(|path| dangling(path));
    let draft = Draft::of(&host.file, &pair.quarantine)?;
    draft.flag("--no-assume-unchanged", &opened)?;
    if opened.is_empty() || pair.host.replace_index(&host.file, &draft.file()?)? {
        pair.journal.ledger.closed_gitlinks = kept.into_iter().cloned().collect();
    }
    pair.journal.save()
}
