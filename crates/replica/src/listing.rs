//! What a folder holds, told by stamps that change whenever a file does.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Starts the name of what is being written.
pub const DRAFTS: &str = ".cofferdam-draft";
/// Timestamps are coarse: a file may change again within this time, and look the same.
const TICK: Duration = Duration::from_millis(12);

/// A path below the top. Where the top is a file, its own is empty.
pub type Name = Vec<u8>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    Files,
    GitDir,
    /// Files that are named by their content.
    Objects,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Folder,
    File { mode: u32 },
    Link,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub kind: Kind,
    size: u64,
    inode: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Listing {
    pub entries: BTreeMap<Name, Stamp>,
    /// The folders of which nothing is known, each with the reason.
    pub unlisted: Vec<(Name, String)>,
}

impl Form {
    /// Git is in the middle of writing it.
    pub(crate) fn is_passing(self, name: &[u8]) -> bool {
        let starts = ["tmp_", ".tmp-", "index.cofferdam-"];
        self != Self::Files
            && (name.ends_with(b".lock") || starts.iter().any(|it| name.starts_with(it.as_bytes())))
    }

    pub fn is_object(self, name: &[u8]) -> bool {
        let is_in = |folder: &str| is_within(name, folder.as_bytes());
        match self {
            Self::Files => false,
            Self::GitDir => (is_in("objects") && !is_in("objects/info")) || is_in("lfs/objects"),
            Self::Objects => true,
        }
    }

    /// The order in which git writes, so that nothing leads to what is not there yet. Files are read
    /// in the reverse of it.
    pub fn rank(self, name: &[u8], is_removal: bool) -> u8 {
        match self {
            _ if is_removal => 3,
            _ if self.is_object(name) => u8::from(name.ends_with(b".idx")),
            Self::GitDir if name == b"packed-refs" => 2,
            Self::GitDir if name.starts_with(b"refs/") => 5,
            Self::GitDir if name.starts_with(b"logs/") || name.ends_with(b"HEAD") => 6,
            _ => 4,
        }
    }

    /// `None` for a socket, a pipe or a device.
    pub fn stamp(self, name: &[u8], found: &Metadata) -> Option<Stamp> {
        let kind = match found.file_type() {
            it if it.is_dir() => Kind::Folder,
            it if it.is_symlink() => Kind::Link,
            it if it.is_file() => Kind::File {
                mode: found.mode() & 0o777,
            },
            _ => return None,
        };
        let is_file = kind != Kind::Folder;
        // Linking an object, or touching it, changes only its times.
        let time = |time| match is_file && !self.is_object(name) {
            true => time,
            false => (0, 0),
        };
        Some(Stamp {
            kind,
            size: if is_file { found.len() } else { 0 },
            inode: if is_file { found.ino() } else { 0 },
            modified: time((found.mtime(), found.mtime_nsec())),
            changed: time((found.ctime(), found.ctime_nsec())),
        })
    }
}

impl Stamp {
    /// Whether the two are of one file, which at most has been renamed.
    pub fn is_moved(self, other: Self) -> bool {
        let changed = other.changed;
        Self { changed, ..self } == other
    }
}

pub fn path_of(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

pub fn join(top: &Path, name: &[u8]) -> PathBuf {
    match name {
        [] => top.to_owned(),
        name => top.join(path_of(name)),
    }
}

pub fn is_within(name: &[u8], folder: &[u8]) -> bool {
    let rest = name.strip_prefix(folder);
    folder.is_empty() || rest.is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
}

/// Waits until any further change to the file would show in its stamp.
pub fn settled(file: &File) -> io::Result<Metadata> {
    let found = file.metadata()?;
    let [seconds, nanoseconds] = [found.ctime(), found.ctime_nsec()].map(i64::unsigned_abs);
    let changed = Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanoseconds));
    let age = UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .checked_sub(changed);
    if let Some(rest) = age.and_then(|age| TICK.checked_sub(age)) {
        std::thread::sleep(rest);
    }
    Ok(found)
}

/// It follows no link. `visit` gets each name and whether that is a folder, and answers whether it
/// is listed, and whether it is entered.
pub fn list(top: &Path, form: Form, mut visit: impl FnMut(&[u8], bool) -> (bool, bool)) -> Listing {
    let (mut listing, mut pending) = (Listing::default(), vec![Name::new()]);
    if let Some(found) = top.symlink_metadata().ok().filter(Metadata::is_file) {
        let own = form.stamp(b"", &found).map(|stamp| (Name::new(), stamp));
        listing.entries.extend(own);
        return listing;
    }
    while let Some(folder) = pending.pop() {
        let mut read = || {
            for entry in std::fs::read_dir(join(top, &folder))? {
                let entry = entry?;
                let (last, is_folder) = (entry.file_name(), entry.file_type()?.is_dir());
                let last = last.as_bytes();
                if last.starts_with(DRAFTS.as_bytes()) || (!is_folder && form.is_passing(last)) {
                    continue;
                }
                let name = match folder.as_slice() {
                    [] => last.to_vec(),
                    folder => [folder, b"/", last].concat(),
                };
                let (is_listed, is_entered) = visit(&name, is_folder);
                pending.extend((is_folder && is_entered).then(|| name.clone()));
                let stamp = match is_listed.then(|| entry.metadata()) {
                    Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => None,
                    found => found.transpose()?.and_then(|it| form.stamp(&name, &it)),
                };
                listing.entries.extend(stamp.map(|stamp| (name, stamp)));
            }
            io::Result::Ok(())
        };
        match read() {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                listing.unlisted.push((folder, error.to_string()));
            }
            _ => {}
        }
    }
    listing
}
