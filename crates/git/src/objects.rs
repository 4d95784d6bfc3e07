//! Objects and LFS files: lent to the sandbox, and checked on their way to the host.

pub(crate) mod delivery;
pub(crate) mod lfs;
pub(crate) mod pin;
mod published;
pub(crate) mod quarantine;
