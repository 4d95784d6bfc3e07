//! Which paths of one folder sandboxes have written.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cofferdam_store::{Folders, Keyed};
use serde::{Deserialize, Serialize};

use super::snapshot::{Snapshot, is_below};
use super::walk::MAX_ENTRIES;
use crate::Inputs;
use crate::content::ABSENT;

pub(super) const LEDGERS: &str = "written";
/// How many of the contents that sandboxes gave a file are remembered.
const MAX_VERSIONS: usize = 8;

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ledger {
    marks: BTreeMap<PathBuf, Mark>,
    /// All in these folders is suspect, unless it has a mark that says otherwise.
    pub(super) unlisted: BTreeSet<PathBuf>,
}

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Mark {
    /// What sandboxes left there. It stays suspect when it comes back, as from a stash.
    written: Vec<String>,
    /// While set, so is other content: a formatter on the host does not make the change the user's.
    is_pending: bool,
    /// Except this, which the file had at first.
    original: Option<String>,
}

impl Ledger {
    pub(super) fn file(folders: &Folders, top: &Path) -> Keyed<Self> {
        Keyed::new(&folders.state.join(LEDGERS), top)
    }

    pub(super) fn suspects(&self, path: &Path, content: &str) -> bool {
        let Some(mark) = self.marks.get(path) else {
            return is_below(path, &self.unlisted);
        };
        mark.written.iter().any(|written| written == content)
            || (mark.is_pending && mark.original.as_deref() != Some(content))
    }

    /// Whether [`Self::settle`] has anything to do.
    pub(super) fn is_open(&self, path: &Path, content: &str) -> bool {
        self.suspects(path, content) || self.marks.get(path).is_some_and(|mark| mark.is_pending)
    }

    pub(super) fn settle(&mut self, path: &Path, approved: &str) {
        let mut written = self.marks.remove(path).unwrap_or_default().written;
        written.retain(|content| content != approved);
        if !written.is_empty() || is_below(path, &self.unlisted) {
            self.marks.insert(
                path.to_owned(),
                Mark {
                    written,
                    ..Mark::default()
                },
            );
        }
    }

    /// `None` stands for content that is not known.
    pub(super) fn mark(&mut self, path: &Path, before: Option<String>, after: Option<String>) {
        let original = before.filter(|content| !self.suspects(path, content));
        let mark = self.marks.entry(path.to_owned()).or_default();
        // What is later made in place of a removed file owes nothing to the sandbox.
        if !mark.is_pending && after.as_deref() != Some(ABSENT) {
            (mark.is_pending, mark.original) = (true, original);
        }
        match after {
            Some(content) if mark.written.contains(&content) => {}
            Some(content) => mark.written.insert(0, content),
            None => mark.original = None,
        }
        mark.written.truncate(MAX_VERSIONS);
    }

    pub(super) fn inherit(&mut self, source: &Self, from: &Path, to: &Path) {
        let moved = |(path, mark): (&PathBuf, &Mark)| {
            Some((to.join(path.strip_prefix(from).ok()?), mark.clone()))
        };
        self.marks.extend(source.marks.iter().filter_map(moved));
    }

    /// Whether [`Self::record`] has nothing to do for two equal snapshots with these `unlisted`.
    pub(super) fn is_abreast(&self, unlisted: &BTreeSet<PathBuf>) -> bool {
        let is_doubted = |mark: &Mark| mark.is_pending && mark.original.is_none();
        let mut marks = self.marks.iter();
        self.unlisted == *unlisted
            && marks.all(|(path, mark)| is_doubted(mark) || !is_below(path, unlisted))
    }

    /// Marks what differs at or below `top`, except where the user has approved the result.
    pub(super) fn record(
        &mut self,
        top: &Path,
        before: &Snapshot,
        after: &Snapshot,
        known: &Inputs,
    ) {
        // Nearly all are as they were, and those need no mark, unless the ledger doubts them.
        let doubted = after.paths_below(&self.unlisted);
        let mut paths: Vec<&Path> = (before.paths_unlike(after).into_iter().chain(doubted))
            .chain(known.paths())
            .filter(|path| path.starts_with(top))
            .collect();
        paths.sort_unstable_by_key(|path| path.as_os_str());
        paths.dedup_by_key(|path| path.as_os_str());
        for path in paths {
            let (was, Some(now)) = (before.entry(path), after.entry(path)) else {
                continue;
            };
            let is_same = was.as_ref().is_some_and(|was| was.is_same(&now));
            let was_unlisted = !self.marks.contains_key(path) && is_below(path, &self.unlisted);
            let is_approved = known
                .stamp(path)
                .is_some_and(|it| now.content.as_ref() == Some(&it.content));
            if (is_same && !was_unlisted) || is_approved {
                continue;
            }
            let is_gone = now.content.as_deref() == Some(ABSENT) && known.stamp(path).is_none();
            if is_gone
                && self
                    .marks
                    .get(path)
                    .is_some_and(|it| it.original.as_deref() == Some(ABSENT))
            {
                self.marks.remove(path);
            } else {
                self.mark(path, was.and_then(|was| was.content), now.content);
            }
        }
        self.relist(top, before, after);
        if self.marks.len() + self.unlisted.len() > 2 * (after.paths().len() + MAX_ENTRIES) {
            tracing::debug!("too many marks, so all of {} is suspect", top.display());
            self.marks.retain(|path, _| known.stamp(path).is_some());
            self.unlisted = [top.to_owned()].into();
            for path in known.paths().filter(|path| after.listed(path).is_some()) {
                self.marks.entry(path.to_owned()).or_default();
            }
        }
    }

    /// A folder that is listed now has passed its doubt on to its entries.
    fn relist(&mut self, top: &Path, before: &Snapshot, after: &Snapshot) {
        let within = |folder: &&PathBuf| folder.starts_with(top);
        let mut unlisted: BTreeSet<PathBuf> =
            after.unlisted.iter().filter(within).cloned().collect();
        if after.entry(top).is_none() {
            unlisted.insert(top.to_owned());
        }
        for (_, mark) in self
            .marks
            .iter_mut()
            .filter(|(path, _)| is_below(path, &unlisted))
        {
            (mark.is_pending, mark.original) = (true, None);
        }
        self.unlisted
            .extend(before.unlisted.iter().filter(within).cloned());
        self.unlisted
            .retain(|folder| after.listed(folder).is_none());
        self.unlisted.append(&mut unlisted);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::writes::walk::Walk;

    #[test]
    fn too_many_marks_give_way_to_a_doubt_of_all_that_is_not_approved() {
        let folder = tempfile::tempdir().unwrap();
        let (top, mut ledger) = (folder.path(), Ledger::default());
        let approved = top.join("approved");
        fs_err::write(&approved, "mine").unwrap();
        let known = Inputs::of([&approved], &Inputs::default()).unwrap();
        for index in 0..3 * MAX_ENTRIES {
            ledger.mark(&top.join(index.to_string()), None, None);
        }
        let snapshot = Snapshot::of(&Walk::of(top, &known, &Default::default()), &known, None);
        ledger.record(top, &snapshot, &snapshot, &known);
        assert_eq!(ledger.marks.len(), 1);
        assert!(ledger.suspects(&top.join("7"), "any") && !ledger.suspects(&approved, "edited"));
    }
}
