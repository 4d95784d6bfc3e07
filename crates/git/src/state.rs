//! What is remembered about each worktree. The sandbox cannot reach it.

pub(crate) mod checkout;
pub(crate) mod journal;
pub(crate) mod ledger;
