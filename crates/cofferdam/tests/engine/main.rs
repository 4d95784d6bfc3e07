//! The command, on a real engine. `scripts/test` provides the engine and the base images.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod authoring;
mod build;
mod network;
mod vibesys;
mod fleet;
mod hooks;
mod lifeline;
mod network;
mod run;
mod terminal;
mod agents;
mod built_in_features;

use cofferdam_testkit::Scratch;

fn scratch() -> Scratch {
    Scratch::new(env!("CARGO_BIN_EXE_cofferdam"))
}
