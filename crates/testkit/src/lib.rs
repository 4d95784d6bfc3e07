//! Test support: scratch projects, terminals and mock services.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

pub mod engine;
mod feature;
pub mod model;
mod outcome;
mod scratch;
pub mod web;

pub use outcome::{Finish, Outcome, eventually};
pub use scratch::Scratch;
