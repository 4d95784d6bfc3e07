//! What a sandbox's git is in the middle of. The host's git does not know of it.

use std::path::Path;

use super::record::{FILE, Record};
use crate::disk::stored;
use crate::repo::tips::unfinished_in;

/// Such as `rebase`. `store` is as in an [`crate::IsolationPlan`].
pub fn unfinished(store: &Path) -> Option<&'static str> {
    let record: Record = stored::load(&store.join(FILE)).ok()??;
    let checkout = record.checkouts.into_iter().next()?;
    unfinished_in(&checkout.private().join(checkout.repository.admin()))
}
