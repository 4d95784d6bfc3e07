//! What a run starts with: its mounts, and a private git dir that matches the host.

pub(crate) mod clones;
pub(crate) mod first_refs;
pub(crate) mod git_dir;
pub(crate) mod guards;
pub(crate) mod hints;
pub(crate) mod layout;
pub(crate) mod tracking;
