//! The command, on a real engine. `scripts/test` provides the engine and the base images.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod agents;
mod authoring;
mod build;
mod built_in_features;
mod defaults;
mod disk;
mod doctor;
mod engines;
mod firstmate;
mod fleet;
mod git;
mod guest;
mod hooks;
mod install;
mod library;
mod lifeline;
mod log;
mod mounts;
mod native;
mod nested;
mod network;
mod own;
mod packages;
mod parity;
mod project;
mod remote;
mod run;
mod schemas;
mod services;
mod tasks;
mod terminal;
mod upgrade;
mod vibesys;
mod walls;

use cofferdam_testkit::Scratch;

fn scratch() -> Scratch {
    Scratch::new(env!("CARGO_BIN_EXE_cofferdam"))
}
