//! What a folder holds at one moment, as far as a bounded amount of work can tell.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Folders, Listings, files, listings};
use rustix::fs::FileType;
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
    pub(super) fn take(
        top: &Path,
        known: &Inputs,
        earlier: Option<&Self>,
        listings: &Listings,
    ) -> Self {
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
            now: listings::now(),
        };
        let favoured: HashSet<&Path> = known.paths().flat_map(Path::ancestors).collect();
        let mut room = MAX_ENTRIES + 2 * favoured.len();
        let (mut entries, mut unlisted, mut queue) = (Vec::new(), BTreeSet::new(), VecDeque::new());
        let mut found = match files::optional(fs::symlink_metadata(top)) {
            Ok(metadata) => {
                Vec::from_iter(metadata.map(|it| (top.to_owned(), listings::Stat::of(&it))))
            }
            Err(_) => {
                entries.push((
                    top.to_string_lossy().into_owned(),
                    Entry {
                        stat: None,
                        content: None,
                    },
                ));
                unlisted.insert(top.to_owned());
                Vec::new()
            }
        };
        loop {
            for (path, stat) in found.drain(..) {
                let entry = reader.entry(&path, stat);
                let is_first =
                    |it: &Path| it == top || favoured.contains(it) || it.ends_with(".devcontainer");
                match stat.kind().is_dir().then(|| path.clone()) {
                    Some(folder) if is_first(&folder) => queue.push_front(folder),
                    Some(folder) if is_bulk(&folder) => drop(unlisted.insert(folder)),
                    folder => queue.extend(folder),
                }
                let name = path.into_os_string().into_string();
                entries.push((
                    name.unwrap_or_else(|it| it.to_string_lossy().into_owned()),
                    entry,
                ));
            }
            let Some(folder) = queue.pop_front() else {
                return Self {
                    top: top.to_owned(),
                    entries: entries.into_iter().collect(),
                    unlisted,
                };
            };
            match list(&folder, &mut room, listings)
                .or_log("list a writable folder")
                .flatten()
            {
                Some(entries) => found = entries,
                None => drop(unlisted.insert(folder)),
            }
        }
    }

    /// Those that only one of the two lists, or that are not known to be the same in both.
    pub(super) fn paths_unlike<'a>(&'a self, other: &'a Self) -> Vec<&'a Path> {
        let (mut unlike, mut theirs) = (Vec::new(), other.entries.iter().peekable());
        for (path, entry) in &self.entries {
            unlike.extend(std::iter::from_fn(|| theirs.next_if(|it| it.0 < path)).map(|it| it.0));
            if !theirs
                .next_if(|it| it.0 == path)
                .is_some_and(|it| it.1.is_same(entry))
            {
                unlike.push(path);
            }
        }
        unlike
            .into_iter()
            .chain(theirs.map(|it| it.0))
            .map(Path::new)
            .collect()
    }

    pub(super) fn paths_below<'a>(&'a self, folders: &BTreeSet<PathBuf>) -> Vec<&'a Path> {
        let below = |folder: &PathBuf| {
            let start = folder.join("").to_string_lossy().into_owned();
            let after = self.entries.range(start.clone()..).map(|(path, _)| path);
            after.take_while(move |path| path.starts_with(&start))
        };
        folders.iter().flat_map(below).map(Path::new).collect()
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
fn list(
    folder: &Path,
    room: &mut usize,
    listings: &Listings,
) -> io::Result<Option<Vec<(PathBuf, listings::Stat)>>> {
    if *room == 0 {
        return Ok(None);
    }
    let Some(entries) = listings.list(folder, *room)? else {
        *room /= 2;
        return Ok(None);
    };
    *room -= entries.len();
    // No build reads a name that is not UTF-8, nor a socket, a pipe or a device.
    let buildable = entries
        .iter()
        .filter(|(name, stat)| name.to_str().is_some() && stat.kind() != FileType::Unknown);
    Ok(Some(
        buildable
            .map(|(name, stat)| (folder.join(name), *stat))
            .collect(),
    ))
}

struct Reader<'a> {
    known: &'a Inputs,
    earlier: Option<&'a Snapshot>,
    bytes: u64,
    /// For files that only their content can vouch for.
    bytes_without_stat: u64,
    now: i64,
}

impl Reader<'_> {
    fn entry(&mut self, path: &Path, found: listings::Stat) -> Entry {
        let stat = content::settled(found, self.now).filter(|_| !found.kind().is_dir());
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
        let cost = if found.kind().is_file() {
            found.len.max(LEAST_COST)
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
            content: content::read(path, found, io::sink()).or_log("read a writable file"),
        }
    }
}
