//! An OCI layer as a lower folder of an overlay that is mounted with `userxattr`, and back.
//! Only reading an archive works on other systems than Linux.

pub mod archive;
#[cfg(target_os = "linux")]
mod pack;
#[cfg(target_os = "linux")]
mod tree;
#[cfg(target_os = "linux")]
mod unpack;

use std::io;

#[cfg(target_os = "linux")]
pub use {pack::pack, unpack::unpack};

/// The most that the files of one layer may hold, with their holes.
pub const MAX_BYTES: u64 = 64 << 30;

/// What becomes of the owners that a layer names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owners {
    /// The ids up to 65535 are mapped. A larger one becomes 65534.
    Kept,
    /// Only one id is mapped, and it owns everything.
    Dropped,
}

fn refusal(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

/// Names the entry that failed, in a form that is safe to show.
#[cfg(target_os = "linux")]
fn about(path: &[u8], error: &io::Error) -> io::Error {
    let shown = String::from_utf8_lossy(&path[..path.len().min(200)]);
    io::Error::new(error.kind(), format!("{shown:?}: {error}"))
}
