//! The two git dirs of one worktree, the host's and the sandbox's, and how each is read and
//! changed.

pub(crate) mod census;
pub(crate) mod host;
pub(crate) mod index;
pub(crate) mod original;
pub(crate) mod private;
