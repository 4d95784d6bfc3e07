//! Compose files, as untrusted text. It has no effects: files and variables come from the caller.
//!
//! The files are merged as trees, and only then interpolated. So the host is never asked for a
//! variable whose use a later file replaces, and messages can quote what is written.

mod declared;
mod dotenv;
mod error;
mod extends;
mod field;
mod limits;
mod merge;
mod model;
mod node;
mod paths;
mod reader;
mod scalar;
mod service;
mod shorthand;
mod stack;
mod template;
mod yaml;

use std::path::{Path, PathBuf};

pub use error::ComposeError;
pub use limits::MAX_FILE_BYTES;
pub use model::*;

/// All that loading may learn of the machine.
pub trait Surroundings {
    /// The bytes of a file, whose path is absolute and has no `..`. The error is a reason.
    fn read(&mut self, path: &Path) -> Result<Found, String>;

    /// A variable of the host's. `usage` is `KEY=TEXT`, the place and the text as it is written.
    fn host_variable(&mut self, name: &str, usage: &str, file: &Path) -> Option<String>;
}

pub enum Found {
    Bytes(Vec<u8>),
    Missing,
    /// It awaits a grant, and loading goes on without it.
    Withheld,
}

/// Merges `files` in order. Relative paths start at the first one's folder.
pub fn load(files: &[PathBuf], around: &mut dyn Surroundings) -> Result<Stack, ComposeError> {
    if let Some(file) = files.iter().find(|it| !it.is_absolute()) {
        return Err(ComposeError::new(file, None, "the path is not absolute"));
    }
    let files = Vec::from_iter(files.iter().map(|it| paths::clean(it)));
    let Some(folder) = files.first().map(|it| paths::folder_of(it)) else {
        return Ok(Stack::default());
    };
    stack::read(&mut reader::Reader::new(folder, around), &files)
}
