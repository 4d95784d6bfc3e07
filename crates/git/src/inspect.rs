//! Finds what a sandbox left in the workspace for the host to run, and makes it harmless.

pub(crate) mod disarm;
pub(crate) mod embedded;
pub(crate) mod held;
pub(crate) mod links;
pub(crate) mod survey;
mod tree;
