//! What the files of a walk hold, as far as a bounded amount of reading can tell.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Folders, files, listings};
use serde::{Deserialize, Serialize};

use super::walk::Walk;
use crate::Inputs;
use crate::content::{self, ABSENT, Stat};

/// The bytes that are read at a start, and of changed files at an end.
const FIRST_READ: u64 = 2 << 20;
const LATER_READ: u64 = 32 << 20;
/// What opening a file costs, in bytes read.
const LEAST_COST: u64 = 8 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub(super) top: PathBuf,
    /// By path, as text, which compares many times faster.
    entries: BTreeMap<String, Entry>,
    /// Nothing is known of what is in these folders.
    pub(super) unlisted: BTreeSet<PathBuf>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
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
    pub(super) fn of(walk: &Walk, known: &Inputs, earlier: Option<&Self>) -> Self {
        let mut reader = Reader {
            known,
            earlier,
            bytes: earlier.map_or(FIRST_READ, |_| LATER_READ),
            bytes_without_stat: LATER_READ,
            now: walk.began,
        };
        let found = walk
            .found()
            .map(|(path, stat)| (reader.entry(&path, stat), path));
        let is_unknown = walk.own.is_none() && walk.unlisted.contains(&walk.top);
        let unknown = is_unknown.then(|| (Entry::default(), walk.top.clone()));
        let named = |(entry, path): (Entry, PathBuf)| {
            let name = path.into_os_string().into_string();
            (
                name.unwrap_or_else(|it| it.to_string_lossy().into_owned()),
                entry,
            )
        };
        Self {
            top: walk.top.clone(),
            entries: found.chain(unknown).map(named).collect(),
            unlisted: walk.unlisted.clone(),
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
