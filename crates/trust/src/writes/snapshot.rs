//! What a folder holds at one moment, as far as a bounded amount of work can tell.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Folders, files};
use serde::{Deserialize, Serialize};

use crate::Inputs;
use crate::content::{self, ABSENT, Stat};

/// Beyond those of the approved inputs.
pub(super) const MAX_ENTRIES: usize = 10_000;
/// The bytes that are read at a start, and of changed files at an end.
const FIRST_READ: u64 = 2 << 20;
const LATER_READ: u64 = 32 << 20;
/// What opening a file costs, in bytes read.
const LEAST_COST: u64 = 8 << 10;
/// Large, and seldom built from. They are listed only where they hold an approved input.
const BULK: [&str; 4] = [".git", "node_modules", ".venv", "__pycache__"];

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub(super) top: PathBuf,
    /// By path, as text, which compares many times faster.
    entries: BTreeMap<String, Entry>,
    /// Nothing is known of what is in these folders.
    pub(super) unlisted: BTreeSet<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    stat: Option<Stat>,
    /// `None` if it was not read.
    pub(super) content: Option<String>,
}

impl Entry {
    pub(super) fn of(inputs: &Inputs, path: &Path) -> Self {
        let stat = inputs.stamp(path).and_then(|stamp| stamp.stat);
        Self {
            stat,
            content: Some(inputs.content(path).to_owned()),
        }
    }

    /// Not where that cannot be known.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (&self.content, &other.content) {
            (Some(own), Some(other)) => own == other,
            _ => self.stat.is_some() && self.stat == other.stat,
        }
    }
}

impl Snapshot {
    /// Goes from the top down, through the folders of `known` first. It follows no link.
    pub(super) fn take(top: &Path, known: &Inputs, earlier: Option<&Self>) -> Self {
        let mut snapshot = Self {
            top: top.to_owned(),
            entries: BTreeMap::new(),
            unlisted: BTreeSet::new(),
        };
        let bytes = if earlier.is_some() {
            LATER_READ
        } else {
            FIRST_READ
        };
        let mut reader = Reader {
            known,
            earlier,
            bytes,
            bytes_without_stat: LATER_READ,
        };
        let favoured: HashSet<&Path> = known.paths().flat_map(Path::ancestors).collect();
        let mut room = MAX_ENTRIES + 2 * favoured.len();
        let mut found = match files::optional(fs::symlink_metadata(top)) {
            Ok(metadata) => Vec::from_iter(metadata.map(|metadata| (top.to_owned(), metadata))),
            Err(_) => {
                snapshot.entries.insert(
                    top.to_string_lossy().into_owned(),
                    Entry {
                        stat: None,
                        content: None,
                    },
                );
                snapshot.unlisted.insert(top.to_owned());
                Vec::new()
            }
        };
        let mut queue = VecDeque::new();
        loop {
            for (path, metadata) in found.drain(..) {
                snapshot.entries.insert(
                    path.to_string_lossy().into_owned(),
                    reader.entry(&path, &metadata),
                );
                if !metadata.is_dir() {
                    continue;
                }
                if path == top
                    || favoured.contains(path.as_path())
                    || path.ends_with(".devcontainer")
                {
                    queue.push_front(path);
                } else if is_bulk(&path) {
                    snapshot.unlisted.insert(path);
                } else {
                    queue.push_back(path);
                }
            }
            let Some(folder) = queue.pop_front() else {
                return snapshot;
            };
            match list(&folder, &mut room)
                .or_log("list a writable folder")
                .flatten()
            {
                Some(entries) => found = entries,
                None => {
                    snapshot.unlisted.insert(folder);
                }
            }
        }
    }

    pub(super) fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.entries.keys().map(Path::new)
    }

    pub(super) fn listed(&self, path: &Path) -> Option<&Entry> {
        let tidy = || {
            self.entries
                .get(PathBuf::from_iter(path.components()).to_str()?)
        };
        self.entries.get(path.to_str()?).or_else(tidy)
    }

    /// `None` if it is in a folder that was not listed.
    pub(super) fn entry(&self, path: &Path) -> Option<Entry> {
        match self.listed(path) {
            Some(entry) => Some(entry.clone()),
            None if is_below(path, &self.unlisted) => None,
            None => Some(Entry {
                stat: None,
                content: Some(ABSENT.into()),
            }),
        }
    }
}

/// Homes and private git dirs are in the state folder. All of that is suspect, so it needs no
/// snapshot.
pub(super) fn watched(folders: &Folders, writable: &[PathBuf]) -> BTreeSet<PathBuf> {
    let own = files::real(&folders.state);
    writable
        .iter()
        .map(|top| files::real(top))
        .filter(|top| !top.starts_with(&own))
        .collect()
}

pub(super) fn is_below(path: &Path, folders: &BTreeSet<PathBuf>) -> bool {
    path.ancestors()
        .skip(1)
        .any(|folder| folders.contains(folder))
}

fn is_bulk(folder: &Path) -> bool {
    BULK.iter()
        .any(|name| folder.file_name() == Some(name.as_ref()))
        || folder.join("CACHEDIR.TAG").exists()
}

/// `None` if it has more entries than there is room for. That costs half the room.
fn list(folder: &Path, room: &mut usize) -> io::Result<Option<Vec<(PathBuf, Metadata)>>> {
    if *room == 0 {
        return Ok(None);
    }
    let entries = fs::read_dir(folder)?
        .take(*room + 1)
        .collect::<io::Result<Vec<_>>>()?;
    if entries.len() > *room {
        *room /= 2;
        return Ok(None);
    }
    *room -= entries.len();
    let mut found = Vec::new();
    // No build reads a name that is not UTF-8.
    for entry in entries
        .iter()
        .filter(|entry| entry.file_name().to_str().is_some())
    {
        let metadata = files::optional(entry.metadata())?.filter(content::is_buildable);
        found.extend(metadata.map(|metadata| (entry.path(), metadata)));
    }
    found.sort_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    Ok(Some(found))
}

struct Reader<'a> {
    known: &'a Inputs,
    earlier: Option<&'a Snapshot>,
    bytes: u64,
    /// For files that only their content can vouch for.
    bytes_without_stat: u64,
}

impl Reader<'_> {
    fn entry(&mut self, path: &Path, metadata: &Metadata) -> Entry {
        let stat = content::stat(metadata).filter(|_| !metadata.is_dir());
        let earlier = self
            .earlier
            .and_then(|snapshot| snapshot.listed(path))
            .cloned();
        let known = self.known.stamp(path).map(|_| Entry::of(self.known, path));
        let mut cached = known.into_iter().chain(earlier.clone());
        if let Some(entry) = cached.find(|entry| stat.is_some() && entry.stat == stat) {
            return entry;
        }
        let has_stat = stat.is_some() && earlier.is_none_or(|entry| entry.stat.is_some());
        let bytes = if has_stat {
            &mut self.bytes
        } else {
            &mut self.bytes_without_stat
        };
        let cost = if metadata.is_file() {
            metadata.len().max(LEAST_COST)
        } else {
            0
        };
        let Some(rest) = bytes.checked_sub(cost) else {
            return Entry {
                stat,
                content: None,
            };
        };
        *bytes = rest;
        Entry {
            stat,
            content: content::read(path, metadata, io::sink()).or_log("read a writable file"),
        }
    }
}
