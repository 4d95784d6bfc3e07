//! Builds a container image from Dev Container Features, and runs commands in it, confined to a git worktree.
//!
//! ```no_run
//! use cofferdam::{Image, Sandbox};
//!
//! let image = Image::from_base("debian:trixie-slim").toolchain("rust").build()?;
//! let output = Sandbox::new("path/to/worktree", image).output(["cargo", "test"])?;
//! assert_eq!(output.status, 0);
//! # Ok::<(), cofferdam::Error>(())
//! ```
//!
//! Both calls block. They use the same state, cache and `config.toml` as the `cofferdam` command, which need not be
//! installed. For agents, terminals and a project's `devcontainer.json`, run the command and read its JSON.
#![warn(missing_docs)]

mod facade;

pub use facade::error::Error;
pub use facade::image::Image;
pub use facade::sandbox::{Output, Sandbox};
