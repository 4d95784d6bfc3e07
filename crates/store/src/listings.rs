//! Lists folders, so that two walks of one tree at one moment ask the kernel only once.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::FileType;

use crate::files;

const ENTRIES_A_THREAD: usize = 1000;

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
pub struct Listings(Arc<Mutex<Remembered>>);

#[derive(Debug, Default)]
struct Remembered {
    /// Of this moment, each with its folder's own.
    entries: HashMap<PathBuf, (Stat, Entries)>,
    /// Of any moment.
    counts: HashMap<PathBuf, usize>,
}

impl Listings {
    /// What this moment's first walk saw, unless a name in the folder has changed since. `None` if
    /// the folder has over `most` entries.
    pub fn list(&self, folder: &Path, most: usize) -> io::Result<Option<Entries>> {
        let own = Stat::of(&fs::symlink_metadata(folder)?);
        if let Some((_, entries)) = self.lock().entries.get(folder).filter(|it| it.0 == own) {
            return Ok((entries.len() <= most).then(|| entries.clone()));
        }
        let is_settled = own.is_settled(now(), Duration::from_millis(20));
        let entries = read(folder, most)?;
        if let Some(entries) = &entries {
            let mut remembered = self.lock();
            remembered.counts.insert(folder.to_owned(), entries.len());
            if is_settled {
                remembered
                    .entries
                    .insert(folder.to_owned(), (own, entries.clone()));
            }
        }
        Ok(entries)
    }

    /// For this moment's last walk, which leaves nothing to remember.
    pub fn recall(&self, folder: &Path) -> io::Result<Entries> {
        let known = self.lock().entries.remove(folder);
        match known {
            Some((own, entries)) if own == Stat::of(&fs::symlink_metadata(folder)?) => Ok(entries),
            _ => Ok(read(folder, usize::MAX)?.unwrap_or_default()),
        }
    }

    /// That moment is over.
    pub fn forget(&self) {
        self.lock().entries = HashMap::new();
    }

    /// Begins a new moment, and lists on several cores what has been listed before.
    pub fn refresh(&self) {
        self.forget();
        let folders = Vec::from_iter(std::mem::take(&mut self.lock().counts));
        let worth = folders.iter().map(|it| it.1).sum::<usize>() / ENTRIES_A_THREAD;
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let next = AtomicUsize::new(0);
        let work = || {
            while let Some((folder, count)) = folders.get(next.fetch_add(1, Ordering::Relaxed)) {
                // The walk meets any error again.
                let _ = self.list(folder, 2 * count);
            }
        };
        thread::scope(|scope| {
            for _ in 1..worth.min(cores) {
                scope.spawn(work);
            }
            work();
        });
    }

    fn lock(&self) -> MutexGuard<'_, Remembered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read(folder: &Path, most: usize) -> io::Result<Option<Entries>> {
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
    Ok(Some(Arc::new(entries)))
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
        std::thread::sleep(Duration::from_millis(40));
        listings.list(top, 2).unwrap();
        fs::write(top.join("b"), "333").unwrap();
        listings.refresh();
        assert_eq!(sizes(), [2, 3]);
    }
}
