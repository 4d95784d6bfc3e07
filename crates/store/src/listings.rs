//! Lists folders, so that two walks of one tree at one moment ask the kernel only once.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::FileType;

use crate::files;

/// What tells one version of a file from another. It is a sixth of the size of a [`Metadata`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stat {
    pub mode: u32,
    pub len: u64,
    pub inode: u64,
    /// The change time, which no program can set back, in nanoseconds since 1970.
    pub changed: i64,
}

impl Stat {
    pub fn of(found: &Metadata) -> Self {
        let changed = found
            .ctime()
            .saturating_mul(1_000_000_000)
            .saturating_add(found.ctime_nsec());
        Self {
            mode: found.mode(),
            len: found.len(),
            inode: found.ino(),
            changed,
        }
    }

    pub fn kind(self) -> FileType {
        match self.mode & 0o170_000 {
            0o100_000 => FileType::RegularFile,
            0o040_000 => FileType::Directory,
            0o120_000 => FileType::Symlink,
            _ => FileType::Unknown,
        }
    }

    /// Whether a further change must give another time. `now` is from [`now`], and `tick` is how
    /// coarse a clock is allowed for.
    pub fn is_settled(self, now: i64, tick: Duration) -> bool {
        // Some file systems keep only whole seconds, and FAT only even ones.
        let tick = if self.changed % 1_000_000_000 == 0 {
            Duration::from_secs(3)
        } else {
            tick
        };
        let apart = Duration::from_nanos(now.abs_diff(self.changed));
        // One that lies far ahead is from before the clock was set back.
        self.changed > 0
            && apart
                > if now > self.changed {
                    tick
                } else {
                    Duration::from_hours(1)
                }
    }
}

/// In nanoseconds since 1970.
pub fn now() -> i64 {
    UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_nanos()
        .try_into()
        .unwrap_or(i64::MAX)
}

/// In the order of their names. No link is followed.
pub type Entries = Arc<Vec<(OsString, Stat)>>;

/// Clones share what is remembered.
#[derive(Debug, Clone, Default)]
pub struct Listings(Arc<Mutex<HashMap<PathBuf, (Stat, Entries)>>>);

impl Listings {
    /// For the first walk. `None` if the folder has over `most` entries.
    pub fn list(&self, folder: &Path, most: usize) -> io::Result<Option<Entries>> {
        let own = Stat::of(&fs::symlink_metadata(folder)?);
        let is_settled = own.is_settled(now(), Duration::from_millis(20));
        let named = fs::read_dir(folder)?
            .take(most.saturating_add(1))
            .collect::<io::Result<Vec<_>>>()?;
        if named.len() > most {
            return Ok(None);
        }
        let mut entries = Vec::with_capacity(named.len());
        for entry in named {
            let found = files::optional(entry.metadata())?;
            entries.extend(found.map(|found| (entry.file_name(), Stat::of(&found))));
        }
        entries.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        let entries = Arc::new(entries);
        if is_settled {
            self.known()
                .insert(folder.to_owned(), (own, entries.clone()));
        }
        Ok(Some(entries))
    }

    /// For the second, which gets what the first saw unless a name in the folder has changed since.
    pub fn recall(&self, folder: &Path) -> io::Result<Entries> {
        let known = self.known().remove(folder);
        match known {
            Some((own, entries)) if own == Stat::of(&fs::symlink_metadata(folder)?) => Ok(entries),
            _ => Ok(Self::default()
                .list(folder, usize::MAX)?
                .unwrap_or_default()),
        }
    }

    /// That moment is over.
    pub fn forget(&self) {
        *self.known() = HashMap::new();
    }

    fn known(&self) -> MutexGuard<'_, HashMap<PathBuf, (Stat, Entries)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_serves_once_and_not_after_a_name_has_changed() {
        let (folder, listings) = (tempfile::tempdir().unwrap(), Listings::default());
        let top = folder.path();
        let sizes = || Vec::from_iter(listings.recall(top).unwrap().iter().map(|(_, it)| it.len));
        fs::write(top.join("a"), "1").unwrap();
        std::thread::sleep(Duration::from_millis(40));
        assert!(listings.list(top, 0).unwrap().is_none());
        listings.list(top, 1).unwrap();
        fs::write(top.join("a"), "22").unwrap();
        assert_eq!((sizes(), sizes()), (vec![1], vec![2]));
        listings.list(top, 1).unwrap();
        fs::write(top.join("b"), "").unwrap();
        assert_eq!(sizes(), [2, 0]);
    }
}
