//! Finds what a sandbox left in the workspace for the host to run, and makes it harmless.

pub(crate) mod disarm;
pub(crate) mod survey;
mod tree;
