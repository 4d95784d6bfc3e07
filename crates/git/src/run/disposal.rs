//! Whether a sandbox's private git dirs may be deleted.

use std::path::Path;

use super::record::{self, Record};
use super::stores::stores_beside;
use crate::error::{GitError, Result};
use crate::sides::census;
use crate::state::checkout;
use crate::state::journal::Journal;

/// Whether a command may ever have run in the sandbox that `store` belongs to.
pub fn has_run(store: &Path) -> bool {
    store.join(record::FILE).exists() || !matches!(Record::load_or_rebuild(store), Ok(None))
}

/// Fails unless a last sync has shown that deleting `store` loses no work.
pub fn check_disposable(store: &Path) -> Result<()> {
    stores_beside(store).try_for_each(|other| check_disposable(&other))?;
    let unsynced = |what| {
        Err(GitError::Unsynced {
            what,
            store: store.to_owned(),
        })
    };
    for folder in checkout::folders(store) {
        if let Some((name, (_, why))) = Journal::open(&folder)?.ledger.unsynced.pop_first() {
            return unsynced(format!("{name} ({why})"));
        }
        if let Some(git_dir) = census::stranded_submodule(&checkout::private(&folder)) {
            let why = "it has committed to a submodule that is not checked out".into();
            return Err(GitError::InDoubt { why, git_dir });
        }
    }
    match Record::load_or_rebuild(store)? {
        Some(record) if !record.finished => unsynced("its last sync did not finish".into()),
        _ => Ok(()),
    }
}
