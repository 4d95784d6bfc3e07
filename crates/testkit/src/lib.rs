//! Test support: scratch projects, terminals and mock services.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

pub mod engine;
mod feature;
pub mod forge;
pub mod model;
mod outcome;
mod process;
pub mod project;
mod registry;
mod runtime;
mod scratch;
mod snapshot;
mod state;
mod terminal;
pub mod web;

pub use outcome::{Finish, Outcome, eventually, without_usual_notices};
pub use process::{Background, signal, under};
pub use registry::Registry;
pub use scratch::Scratch;
pub use snapshot::Transcript;
pub use terminal::{Pane, Pty};
