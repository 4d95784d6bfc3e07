//! Writes the files that each start makes anew.

use std::io;
use std::path::Path;

use fs_err::os::unix::fs::FileExt;

/// The first `kept` bytes are there already. A file that was emptied first would go to the disk at
/// once, and the start would wait for that.
pub(crate) fn overwrite(path: &Path, bytes: &[u8], kept: usize) -> io::Result<()> {
    let file = fs_err::OpenOptions::new()
        .write(true)
        .create(true)
        .open(path)?;
    file.write_all_at(&bytes[kept..], kept as u64)?;
    file.set_len(bytes.len() as u64)
}
