//! The command, with no engine or with a fake one.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod agents;
mod apple;
mod authoring;
mod build;
mod defaults;
mod doctor;
mod generated;
mod git;
mod network;
mod project;
mod run;
mod snapshots;
mod upgrade;
mod wrap;

use cofferdam_testkit::Scratch;

fn scratch() -> Scratch {
    Scratch::new(env!("CARGO_BIN_EXE_cofferdam"))
}
