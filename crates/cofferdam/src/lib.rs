//! Builds a container image from Dev Container Features, and runs commands in it, confined to a git
//! worktree.
//!
//! ```no_run
//! use cofferdam::{Image, Sandbox};
//!
//! let image = Image::from_base("debian:trixie-slim").toolchain("rust").build()?;
//! let output = Sandbox::new("path/to/worktree", image).output(["cargo", "test"])?;
//! assert_eq!(output.status, 0);
//!
//! // With the project's own devcontainer.json, and an agent.
//! Sandbox::for_project("path/to/worktree").agent_output("claude", ["-p", "fix the failing test"])?;
//! # Ok::<(), cofferdam::Error>(())
//! ```
//!
//! The calls block. They use the same state, cache and `config.toml` as the `cofferdam` command,
//! which need not be installed. A [`Task`] steers, reviews and lands the work of any sandbox, one that
//! the command started too. For a terminal, run the command.
#![warn(missing_docs)]

mod facade;

pub use cofferdam_git::{
    Change, ChangedFile, Checkpoint, Diff, Merged, Method, Moment, Removed, Restored,
};
pub use cofferdam_supervisor::{
    Attention, Concern, Port, ServiceState, ServiceStatus, Signature, State, Status,
};
pub use facade::error::Error;
pub use facade::image::Image;
pub use facade::sandbox::{Output, Sandbox};
pub use facade::task::Task;
