//! A sandbox's store holds a further one for each other repository that it has worked on.

use std::path::{Path, PathBuf};

use cofferdam_store::files;

use super::isolation::recover_one;
use super::record::Record;
use crate::disk;
use crate::error::Result;
use crate::summary::Summary;

const PREFIX: &str = "beside-";

pub fn store_beside(store: &Path, worktree: &Path) -> PathBuf {
    store.join(format!(
        "{PREFIX}{}",
        disk::digest(disk::bytes_of(worktree))
    ))
}

pub fn stores_beside(store: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::children(store).filter(|path| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
    })
}

/// Finishes the last run in `store`, if its process did not. The container must not be running.
/// Returns that run's summary, and whether it was finished only now.
pub fn recover(store: &Path) -> Result<Option<(Summary, bool)>> {
    // One that fails must not keep the others' commits waiting.
    let others = Vec::from_iter(stores_beside(store).map(|it| (recover_one(&it), it)));
    let mut all = recover_one(store)?;
    for (recovered, store) in others {
        if let Some(((summary, is_fresh), record)) =
            recovered?.zip(Record::load_or_rebuild(&store)?)
        {
            let (whole, any_is_fresh) = all.get_or_insert_default();
            whole
                .repositories
                .insert(record.workspace.display().to_string(), summary);
            *any_is_fresh |= is_fresh;
        }
    }
    Ok(all)
}
