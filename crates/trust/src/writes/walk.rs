//! Lists a folder from the top down, as far as a bounded amount of work goes. It follows no link.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::listings::{self, Entries, Stat};
use cofferdam_store::{Listings, files};
use rustix::fs::FileType;

use crate::{Inputs, content};

/// Beyond those of the approved inputs.
pub(super) const MAX_ENTRIES: usize = 10_000;
/// Large, and seldom built from. They are listed only where they hold an approved input.
const BULK: [&str; 4] = [".git", "node_modules", ".venv", "__pycache__"];

pub(super) struct Walk {
    pub(super) top: PathBuf,
    /// `None` if the top is absent, or is among `unlisted` since it cannot be looked at.
    pub(super) own: Option<Stat>,
    listed: Vec<(PathBuf, Entries)>,
    pub(super) unlisted: BTreeSet<PathBuf>,
    pub(super) began: i64,
}

impl Walk {
    /// Goes through the folders of `known` first.
    pub(super) fn of(top: &Path, known: &Inputs, listings: &Listings) -> Self {
        let (began, own) = (listings::now(), files::optional(top.symlink_metadata()));
        let mut unlisted = BTreeSet::from_iter(own.is_err().then(|| top.to_owned()));
        let own = own.ok().flatten().as_ref().map(Stat::of);
        let favoured: HashSet<&Path> = known.paths().flat_map(Path::ancestors).collect();
        let (mut room, mut listed) = (MAX_ENTRIES + 2 * favoured.len(), Vec::new());
        let is_folder = own.is_some_and(|it| it.kind().is_dir());
        let mut queue = VecDeque::from_iter(is_folder.then(|| top.to_owned()));
        while let Some(folder) = queue.pop_front() {
            let Some(entries) = list(&folder, &mut room, listings) else {
                unlisted.insert(folder);
                continue;
            };
            for (name, _) in buildable(&entries).filter(|(_, it)| it.kind().is_dir()) {
                match folder.join(name) {
                    it if favoured.contains(&*it) || name == ".devcontainer" => {
                        queue.push_front(it)
                    }
                    it if is_bulk(&it) => drop(unlisted.insert(it)),
                    it => queue.push_back(it),
                }
            }
            listed.push((folder, entries));
        }
        Self {
            top: top.to_owned(),
            own,
            listed,
            unlisted,
            began,
        }
    }

    /// In the order of the walk.
    pub(super) fn found(&self) -> impl Iterator<Item = (PathBuf, Stat)> {
        let below = self.listed.iter().flat_map(|(folder, entries)| {
            buildable(entries).map(|(name, stat)| (folder.join(name), *stat))
        });
        self.own
            .map(|it| (self.top.clone(), it))
            .into_iter()
            .chain(below)
    }

    /// The same for two walks only if no listed file has changed between them. `None` if one is too
    /// new to tell.
    pub(super) fn stamp(&self) -> Option<String> {
        self.own.filter(|it| it.kind().is_dir())?;
        let mut bytes = Vec::new();
        for folder in &self.unlisted {
            bytes.extend([folder.as_os_str().as_encoded_bytes(), b"\0?"].concat());
        }
        for (folder, entries) in &self.listed {
            bytes.extend([folder.as_os_str().as_encoded_bytes(), b"\0/"].concat());
            for (name, stat) in buildable(entries) {
                let (inode, length, changed) = match stat.kind() {
                    FileType::Directory => Default::default(),
                    _ => content::settled(*stat, self.began)?,
                };
                bytes.extend_from_slice(name.as_encoded_bytes());
                bytes.push(0);
                for number in [inode, length, changed.cast_unsigned()] {
                    bytes.extend_from_slice(&number.to_le_bytes());
                }
            }
        }
        Some(cofferdam_store::digest(bytes, 64))
    }
}

/// No build reads a name that is not UTF-8, nor a socket, a pipe or a device.
fn buildable(entries: &Entries) -> impl Iterator<Item = &(OsString, Stat)> {
    let all = entries.iter();
    all.filter(|(name, stat)| name.to_str().is_some() && stat.kind() != FileType::Unknown)
}

fn is_bulk(folder: &Path) -> bool {
    BULK.iter()
        .any(|name| folder.file_name() == Some(name.as_ref()))
        || folder.join("CACHEDIR.TAG").exists()
}

/// A folder with more entries than there is room for costs half the room.
fn list(folder: &Path, room: &mut usize, listings: &Listings) -> Option<Entries> {
    if *room == 0 {
        return None;
    }
    let entries = listings
        .list(folder, *room)
        .or_log("list a writable folder")?;
    *room = entries.as_ref().map_or(*room / 2, |it| *room - it.len());
    entries
}
