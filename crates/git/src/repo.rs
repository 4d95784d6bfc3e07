//! The user's repository and worktrees, and the host's git.

pub(crate) mod command;
pub(crate) mod config;
pub(crate) mod credentials;
pub(crate) mod hide;
pub(crate) mod identity;
pub(crate) mod origin;
pub(crate) mod preferences;
pub(crate) mod repository;
pub(crate) mod scan;
pub(crate) mod signer;
pub(crate) mod tips;
pub(crate) mod workspace;
mod worktree;
