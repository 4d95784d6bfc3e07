//! Keeps one worktree's private git dir and the host's repository in step.
//!
//! A sync compares each side with what they last agreed on, so it needs no record of what happened
//! in between, and the same code recovers from a crash.

mod branches;
mod head;
pub(crate) mod mirror;
mod pair;
mod parking;
pub(crate) mod pushes;
pub(crate) mod repair;
mod report;
mod rescue;
mod rewinds;
pub(crate) mod round;
mod sparse;
mod staging;
