//! What this crate needs of files beyond `cofferdam_store`: git's locks, paths as bytes, and
//! stamps.

pub(crate) mod lock;
pub(crate) mod spelling;
pub(crate) mod stored;

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cofferdam_store::files;
use serde::{Deserialize, Serialize};

/// An inode, with its change time in seconds and nanoseconds. A sandbox cannot set that time back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamp(u64, i64, i64);

impl Stamp {
    pub(crate) fn of(found: &Metadata) -> Self {
        Self(found.ino(), found.ctime(), found.ctime_nsec())
    }

    #[allow(clippy::unnecessary_cast, reason = "the types differ by platform")]
    pub(crate) fn of_stat(found: &rustix::fs::Stat) -> Self {
        Self(
            found.st_ino as u64,
            found.st_ctime as i64,
            found.st_ctime_nsec as i64,
        )
    }

    /// `None` while it is so new that another change could leave it the same. It must be taken
    /// before the content is read.
    pub(crate) fn settled(found: &Metadata) -> Option<Self> {
        Some(Self::of(found)).filter(|stamp| stamp.is_settled())
    }

    pub(crate) fn is_settled(self) -> bool {
        let Self(_, seconds, nanoseconds) = self;
        // Some file systems keep only whole seconds, and FAT only even ones.
        let tick = Duration::from_millis(if nanoseconds == 0 { 3000 } else { 200 });
        let changed = seconds.try_into().ok().zip(nanoseconds.try_into().ok());
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        changed
            .is_some_and(|(seconds, nanoseconds)| now > Duration::new(seconds, nanoseconds) + tick)
    }
}

pub(crate) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    files::optional(fs_err::read(path))
}

/// A file such as `gitdir`, which holds one path, relative to its own folder.
pub(crate) fn read_pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let bytes = std::fs::read(file).ok()?;
    let path = path_of(bytes.strip_prefix(prefix.as_bytes())?.trim_ascii_end());
    Some(files::real(&file.parent()?.join(path)))
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// Stored names and keys have this many digits.
pub(crate) fn digest(bytes: &[u8]) -> String {
    cofferdam_store::digest(bytes, 32)
}

const BARE_FOLDERS: [&str; 3] = ["refs", "objects/info", "objects/pack"];

/// Leaves only the folders that [`make_bare`] would make again.
pub(crate) fn empty_bare(path: &Path) -> io::Result<()> {
    files::remove_around(path, &BARE_FOLDERS.map(|it| path.join(it)))
}

/// A bare repository that holds nothing, and has no settings but its format.
pub(crate) fn make_bare(path: &Path, object_format: &str) -> io::Result<()> {
    for folder in BARE_FOLDERS {
        fs_err::create_dir_all(path.join(folder))?;
    }
    fs_err::write(path.join("HEAD"), "ref: refs/heads/none\n")?;
    let config =
        format!("[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat={object_format}\n");
    fs_err::write(path.join("config"), config)
}
