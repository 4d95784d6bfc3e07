//! The entries of an index, in one buffer. There can be very many, and a sync compares them all.

use std::collections::BTreeMap;

use crate::refs::names::Oid;

pub(super) const GITLINK: &str = "160000";
pub(super) const PLAIN: &str = "H";
/// Outside the sparse checkout.
pub(super) const SKIPPED: &str = "S";
/// Added with `git add -N`.
pub(super) const INTENDED: &str = "N";

/// A mark, and then `MODE OID STAGE` for each stage of one path, with commas between.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry(pub(super) String);

impl Entry {
    pub(super) fn of(text: &[u8]) -> Self {
        Self(String::from_utf8_lossy(text).into_owned())
    }

    pub(super) fn stages(&self) -> impl Iterator<Item = &str> {
        self.0.get(1..).unwrap_or_default().split(',')
    }

    pub(crate) fn is_gitlink(&self) -> bool {
        self.stages().any(|stage| stage.starts_with(GITLINK))
    }

    pub(crate) fn is_skipped(&self) -> bool {
        self.0.starts_with(SKIPPED)
    }

    pub(crate) fn is_merged(&self) -> bool {
        self.0.ends_with(" 0")
    }

    pub(crate) fn blobs(&self) -> impl Iterator<Item = Oid> {
        let stored = self
            .stages()
            .filter(|stage| !stage.starts_with(GITLINK) && !self.0.starts_with(INTENDED));
        stored.filter_map(|stage| Oid::parse(stage.split(' ').nth(1)?))
    }

    /// Git looks into a gitlink that is unmerged, whatever its flags say. So such a conflict shows
    /// as one side.
    pub(super) fn settle_gitlink(&mut self) {
        let ours = self
            .stages()
            .find(|stage| stage.ends_with(" 2"))
            .or_else(|| self.stages().last());
        if let Some((object, _)) = ours
            .and_then(|stage| stage.rsplit_once(' '))
            .filter(|(_, stage)| *stage != "0")
        {
            self.0 = format!("{PLAIN}{object} 0");
        }
    }
}

/// `None` removes a path.
pub(crate) type Changes = BTreeMap<Vec<u8>, Option<Entry>>;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Entries {
    /// `ENTRY\0PATH\0` for each, in the order of their paths.
    text: Vec<u8>,
    /// Where each ends.
    ends: Vec<usize>,
}

fn split(row: &[u8]) -> (&[u8], &[u8]) {
    let middle = row.iter().position(|byte| *byte == 0).unwrap_or_default();
    (&row[..middle], &row[middle + 1..row.len() - 1])
}

impl Entries {
    pub(super) fn with_capacity(count: usize, bytes: usize) -> Self {
        Self {
            text: Vec::with_capacity(bytes),
            ends: Vec::with_capacity(count),
        }
    }

    /// `path` must sort after all others.
    pub(super) fn push(&mut self, entry: &[u8], path: &[u8]) {
        for field in [entry, path] {
            self.text.extend_from_slice(field);
            self.text.push(0);
        }
        self.ends.push(self.text.len());
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.text
    }

    /// The reverse of [`Self::as_bytes`]. `None` if they are damaged.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (mut entries, mut last) = (Self::default(), &b""[..]);
        let mut fields = bytes.split_inclusive(|byte| *byte == 0);
        while let Some(entry) = fields.next() {
            let (entry, path) = (
                entry.strip_suffix(b"\0")?,
                fields.next()?.strip_suffix(b"\0")?,
            );
            if path <= last || !matches!(entry, [b'H' | b'S' | b'N', .., b' ', b'0'..=b'3']) {
                return None;
            }
            entries.push(entry, path);
            last = path;
        }
        Some(entries)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    fn row(&self, at: usize) -> Option<&[u8]> {
        let end = *self.ends.get(at)?;
        Some(&self.text[at.checked_sub(1).map_or(0, |before| self.ends[before])..end])
    }

    /// The place of the first path that sorts no earlier.
    fn place(&self, path: &[u8]) -> usize {
        self.ends.partition_point(|end| {
            let ended = self.text[..end - 1].rsplit(|byte| *byte == 0).next();
            ended.unwrap_or_default() < path
        })
    }

    /// From the first whose path sorts no earlier.
    pub(crate) fn starting_at<'a>(
        &'a self,
        path: &[u8],
    ) -> impl Iterator<Item = (&'a [u8], Entry)> + use<'a> {
        let rows = (self.place(path)..).map_while(|at| self.row(at));
        rows.map(split)
            .map(|(entry, path)| (path, Entry::of(entry)))
    }

    pub(crate) fn get(&self, path: &[u8]) -> Option<Entry> {
        let (found, entry) = self.starting_at(path).next()?;
        (found == path).then_some(entry)
    }

    pub(crate) fn changes_since(&self, before: &Self) -> Changes {
        let (mut changes, mut old, mut new) = (Vec::new(), 0, 0);
        while !std::ptr::eq(self, before) {
            match (before.row(old), self.row(new)) {
                (None, None) => break,
                (was, is) if was == is => (old, new) = (old + 1, new + 1),
                (Some(was), is) if is.is_none_or(|is| split(was).1 < split(is).1) => {
                    changes.push((split(was).1.to_vec(), None));
                    old += 1;
                }
                (was, is) => {
                    let (entry, path) = is.map(split).unwrap_or_default();
                    changes.push((path.to_vec(), Some(Entry::of(entry))));
                    old += usize::from(was.is_some_and(|was| split(was).1 == path));
                    new += 1;
                }
            }
        }
        changes.into_iter().collect()
    }

    pub(crate) fn with(&self, changes: &Changes) -> Self {
        let mut changed = Self::with_capacity(self.ends.len(), self.text.len());
        let mut rows = (0..).map_while(|at| self.row(at)).map(split).peekable();
        for (path, entry) in changes {
            while let Some((entry, earlier)) = rows.next_if(|(_, earlier)| *earlier < &path[..]) {
                changed.push(entry, earlier);
            }
            rows.next_if(|(_, same)| same == path);
            if let Some(entry) = entry {
                changed.push(entry.0.as_bytes(), path);
            }
        }
        for (entry, later) in rows {
            changed.push(entry, later);
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn changes() -> impl Strategy<Value = Changes> {
        let entry = prop::option::of("H[12] 0".prop_map(Entry));
        prop::collection::btree_map("[ab/]{1,2}".prop_map(String::into_bytes), entry, 0..10)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]
        #[test]
        fn it_acts_as_a_map(first in changes(), mut second in changes()) {
            let before = Entries::default().with(&first);
            let after = before.with(&second);
            for (path, entry) in first.iter().chain(&second) {
                prop_assert_eq!(&after.get(path), second.get(path).unwrap_or(entry));
            }
            second.retain(|path, entry| first.get(path).cloned().flatten() != *entry);
            prop_assert_eq!(after.changes_since(&before), second);
            prop_assert_eq!(Entries::from_bytes(after.as_bytes()), Some(after));
        }
    }
}
