//! What identifies the content of a file, a link or a folder.

use std::fs::Metadata;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use cofferdam_store::listings;
use fs_err::os::unix::fs::OpenOptionsExt;
use rustix::fs::OFlags;
use sha2::{Digest, Sha256};

/// The content of a path where nothing is.
pub(crate) const ABSENT: &str = "absent";

/// Inode, size and change time. It only saves reading a file again, as in git's index.
pub(crate) type Stat = (u64, u64, i64);

pub(crate) fn change_time(metadata: &Metadata) -> i64 {
    listings::Stat::of(metadata).changed
}

/// `None` where a write could leave it as it is: with no change time, or in the clock's present
/// tick.
pub(crate) fn stat(metadata: &Metadata) -> Option<Stat> {
    settled(listings::Stat::of(metadata), listings::now())
}

pub(crate) fn settled(found: listings::Stat, now: i64) -> Option<Stat> {
    found.is_settled(now, Duration::from_millis(20)).then_some((
        found.inode,
        found.len,
        found.changed,
    ))
}

/// Engines leave sockets, pipes and devices out of a build.
pub(crate) fn is_buildable(metadata: &Metadata) -> bool {
    metadata.is_file() || metadata.is_dir() || metadata.is_symlink()
}

/// A file's bytes also go to `copy`. One that has grown since it was `found` is not read to its end.
pub(crate) fn read(path: &Path, found: listings::Stat, mut copy: impl Write) -> io::Result<String> {
    if found.kind().is_dir() {
        return Ok("folder".into());
    }
    if found.kind().is_symlink() {
        let target = fs_err::read_link(path)?;
        return Ok(format!(
            "link {:x}",
            Sha256::digest(target.as_os_str().as_encoded_bytes())
        ));
    }
    let mut file = open_regular(path)?.take(found.len + 1);
    let (mut digest, mut buffer) = (Sha256::new(), [0; 1 << 14]);
    while let length @ 1.. = file.read(&mut buffer)? {
        digest.update(&buffer[..length]);
        copy.write_all(&buffer[..length])?;
    }
    let kind = if found.mode & 0o100 == 0 {
        "file"
    } else {
        "program"
    };
    Ok(format!("{kind} {:x}", digest.finalize()))
}

/// Opens a regular file. A link is not followed, and a pipe does not block.
pub fn open_regular(path: &Path) -> io::Result<fs_err::File> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let file = fs_err::OpenOptions::new()
        .read(true)
        .custom_flags(flags)
        .open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other(format!(
            "{} is not a regular file",
            path.display()
        )));
    }
    Ok(file)
}
