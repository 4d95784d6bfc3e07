//! A host file or folder that is copied in as it changes. Only moves within it go back.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::PathBuf;

use cofferdam_store::files;

use super::Ends;
use super::tree::{self, Copied, Stamp};

#[derive(Default)]
pub(super) struct Inbound {
    copied: BTreeMap<PathBuf, Copied>,
    moves: Vec<(PathBuf, PathBuf)>,
}

impl Inbound {
    pub(super) fn collect(&mut self, ends: &Ends) -> io::Result<bool> {
        let inside = tree::list(&ends.inside, ends.name.as_ref())?;
        let unknown = inside
            .iter()
            .filter(|(path, _)| !self.copied.contains_key(*path));
        let arrivals: HashMap<Stamp, &PathBuf> = unknown
            .filter_map(|(path, stamp)| Some(((*stamp)?, path)))
            .collect();
        self.moves = (self
            .copied
            .iter()
            .filter(|(path, _)| !inside.contains_key(*path)))
        .filter_map(|(path, stamps)| {
            Some((path.clone(), (*arrivals.get(&stamps.as_ref()?.1)?).clone()))
        })
        .collect();
        Ok(!self.moves.is_empty())
    }

    /// One file's fault does not hold up the others.
    pub(super) fn deliver(&mut self, ends: &Ends) -> io::Result<()> {
        let mut outcome = Ok(());
        // A move leaves its folders on the host, so the limits hold there before the next.
        if !self.moves.is_empty() {
            tree::list(&ends.host, ends.name.as_ref())?;
        }
        for (from, to) in std::mem::take(&mut self.moves) {
            let moved = ends.host.rename(&from, &to);
            if let (Ok(()), Some(stamps)) = (&moved, self.copied.get(&from).copied()) {
                self.copied.remove(&from);
                self.copied.insert(to, stamps);
            }
            outcome = outcome.and(unless_gone(moved));
        }
        let host = tree::list(&ends.host, ends.name.as_ref())?;
        let gone: Vec<PathBuf> = self
            .copied
            .keys()
            .rev()
            .filter(|path| !host.contains_key(*path))
            .cloned()
            .collect();
        for path in gone {
            // The sandbox may have removed it already, or put files of its own in it.
            let _ = ends.inside.remove(&path);
            self.copied.remove(&path);
        }
        for (path, stamp) in host {
            if self
                .copied
                .get(&path)
                .map(|stamps| stamps.map(|(host, _)| host))
                != Some(stamp)
            {
                let copied = tree::copy(&ends.host, &ends.inside, &path, stamp.is_some());
                if let Ok(stamps) = copied {
                    self.copied.insert(path, stamps);
                }
                outcome = outcome.and(unless_gone(copied));
            }
        }
        outcome
    }
}

/// The host renames and removes files while we look.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<()> {
    files::optional(result).map(drop)
}
