//! The files of one checkpoint.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use cofferdam_store::listings::Stat;

use crate::disk;
use crate::repo::command::{records, terminated};

/// By path in the workspace.
pub(super) type Listing = BTreeMap<Vec<u8>, Entry>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Entry {
    /// As `stat` gives it, with the kind of file.
    pub(super) mode: u32,
    pub(super) content: Content,
    /// While the file has the same, it is not read again. Empty if that cannot be relied on.
    pub(super) stamp: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Content {
    /// On the shelf, under this digest.
    Kept(String),
    /// It was as committed, and the repository has it under this id.
    Committed(String),
}

const TICK: Duration = Duration::from_millis(200);

/// `now` must have been taken before the file is read.
pub(super) fn stamp(found: Stat, now: i64) -> String {
    let (seconds, rest) = (found.changed / 1_000_000_000, found.changed % 1_000_000_000);
    if found.is_settled(now, TICK) {
        format!("{:x}.{seconds:x}.{rest:x}", found.inode)
    } else {
        String::new()
    }
}

/// One number for all these files' stamps, in any order. `None` if one cannot be relied on.
pub(super) fn stamps(files: &[(Vec<u8>, Stat)], now: i64) -> Option<u64> {
    files.iter().try_fold(0, |sum: u64, file| {
        let mut hasher = DefaultHasher::new();
        file.hash(&mut hasher);
        file.1
            .is_settled(now, TICK)
            .then(|| sum.wrapping_add(hasher.finish()))
    })
}

impl Entry {
    pub(super) fn is_link(&self) -> bool {
        self.mode & 0o170_000 == 0o120_000
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        (self.mode, &self.content) == (other.mode, &other.content)
    }

    fn render(&self) -> String {
        match &self.content {
            Content::Kept(digest) => format!("{:o} k {digest}", self.mode),
            Content::Committed(id) => format!("{:o} c {id}", self.mode),
        }
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(text).ok()?.split(' ');
        Some(Self {
            mode: u32::from_str_radix(words.next()?, 8).ok()?,
            content: match (words.next()?, words.next()?.to_owned()) {
                ("k", digest) => Content::Kept(digest),
                (_, id) => Content::Committed(id),
            },
            stamp: words.next()?.to_owned(),
        })
    }
}

pub(super) fn encode(listing: &Listing) -> Vec<u8> {
    let record = |(path, entry): (&Vec<u8>, &Entry)| {
        [
            format!("{} {}", entry.render(), entry.stamp).into_bytes(),
            path.clone(),
        ]
    };
    terminated(listing.iter().flat_map(record))
}

/// `None` if it is damaged.
pub(super) fn decode(bytes: &[u8]) -> Option<Listing> {
    let fields = Vec::from_iter(records(bytes));
    let (pairs, []) = fields.as_chunks() else {
        return None;
    };
    pairs
        .iter()
        .map(|[entry, path]| Some((path.to_vec(), Entry::parse(entry)?)))
        .collect()
}

/// The same for two listings of the same files.
pub(super) fn digest(listing: &Listing) -> String {
    let record = |(path, entry): (&Vec<u8>, &Entry)| [entry.render().into_bytes(), path.clone()];
    disk::digest(&terminated(listing.iter().flat_map(record)))
}
