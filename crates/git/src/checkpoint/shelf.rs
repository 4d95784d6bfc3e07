//! Where one workspace's checkpoints are kept, within bounds.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cofferdam_store::{Lock, files, versioned};
use serde::{Deserialize, Serialize};

use super::listing::{self, Content, Listing};
use crate::error::Result;

const FILE: &str = "list.json";
const MAX_COUNT: usize = 48;
/// Some go at once, since that takes a reading of all the rest.
const COUNT_AFTER_CUT: usize = 32;
const MAX_BYTES: u64 = 2 << 30;
/// The newest of these stay when others go, so no run can push out what the user had before it.
const STARTS_KEPT: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    Start,
    Prompt,
    Turn,
    Exit,
    /// Before an undo.
    Undo,
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Checkpoint {
    /// It rises with each.
    pub id: u64,
    /// Seconds since 1970.
    pub time: u64,
    pub moment: Moment,
    /// The branch's full name.
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// A digest of the files, the staged changes and HEAD.
    pub content: String,
    /// What it does not hold, by path in the workspace.
    pub hidden: Vec<String>,
    pub too_large: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct List {
    checkpoints: Vec<Checkpoint>,
    /// Of the kept files.
    bytes: u64,
    /// Of the workspace's files at the newest checkpoint.
    stamps: Option<u64>,
}

pub(super) struct Shelf {
    folder: PathBuf,
    list: List,
    _turn: Lock,
}

fn load(folder: &Path) -> Result<List> {
    Ok(versioned::load(&folder.join(FILE))
        .map_err(io::Error::other)?
        .unwrap_or_default())
}

impl Shelf {
    pub(super) fn read(folder: &Path) -> Result<Vec<Checkpoint>> {
        Ok(load(folder)?.checkpoints)
    }

    pub(super) fn open(folder: &Path) -> Result<Self> {
        fs_err::create_dir_all(folder.join("files"))?;
        let turn = Lock::wait(folder)?;
        // `prune` goes by this time.
        std::fs::File::open(folder)?.set_modified(SystemTime::now())?;
        Ok(Self {
            list: load(folder)?,
            folder: folder.to_owned(),
            _turn: turn,
        })
    }

    pub(super) fn list(&self) -> &[Checkpoint] {
        &self.list.checkpoints
    }

    /// Whether no file has changed since the newest checkpoint.
    pub(super) fn is_as_last(&self, stamps: Option<u64>) -> bool {
        // A power cut can leave its listing empty.
        let is_there = |last: &Checkpoint| {
            self.part(last.id, "files")
                .metadata()
                .is_ok_and(|it| it.len() > 0)
        };
        stamps.is_some() && stamps == self.list.stamps && self.list().last().is_some_and(is_there)
    }

    /// A place for a repository that only lends its name to git.
    pub(super) fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    fn part(&self, id: u64, kind: &str) -> PathBuf {
        self.folder.join(format!("{id}.{kind}"))
    }

    pub(super) fn listing(&self, id: u64) -> io::Result<Listing> {
        let decoded = listing::decode(&fs_err::read(self.part(id, "files"))?);
        decoded.ok_or_else(|| io::Error::other(format!("checkpoint {id} is damaged")))
    }

    /// Empty if there was none.
    pub(super) fn index(&self, id: u64) -> io::Result<Vec<u8>> {
        fs_err::read(self.part(id, "index"))
    }

    pub(super) fn keep(&mut self, bytes: &[u8]) -> io::Result<Content> {
        let digest = cofferdam_store::digest(bytes, 40);
        let file = self.folder.join("files").join(&digest);
        // One that a power cut has cut short is written again.
        if !file
            .metadata()
            .is_ok_and(|found| found.len() == bytes.len() as u64)
        {
            fs_err::write(file, bytes)?;
            self.list.bytes += bytes.len() as u64;
        }
        Ok(Content::Kept(digest))
    }

    pub(super) fn kept(&self, digest: &str) -> io::Result<Vec<u8>> {
        let bytes = fs_err::read(self.folder.join("files").join(digest))?;
        let is_whole = cofferdam_store::digest(&bytes, 40) == digest;
        is_whole
            .then_some(bytes)
            .ok_or_else(|| io::Error::other("a kept file is damaged"))
    }

    /// It takes the place of the last one, if it has that one's id.
    pub(super) fn put(
        &mut self,
        checkpoint: Checkpoint,
        listing: &Listing,
        index: &[u8],
        stamps: Option<u64>,
    ) -> Result<()> {
        files::replace_cache(
            &self.part(checkpoint.id, "files"),
            &listing::encode(listing),
        )?;
        files::replace_cache(&self.part(checkpoint.id, "index"), index)?;
        self.list
            .checkpoints
            .retain(|other| other.id != checkpoint.id);
        // An undo is about to need an old one.
        let may_cut = checkpoint.moment != Moment::Undo;
        self.list.checkpoints.push(checkpoint);
        self.list.stamps = stamps;
        if may_cut && (self.list().len() > MAX_COUNT || self.list.bytes > MAX_BYTES) {
            self.cut()?;
        }
        self.save()
    }

    fn save(&self) -> Result<()> {
        Ok(files::replace_cache(
            &self.folder.join(FILE),
            &versioned::encode(&self.list)?,
        )?)
    }

    /// Keeps the newest, the latest starts, and then the others from new to old, while they fit.
    fn cut(&mut self) -> Result<()> {
        let newest_first = || self.list.checkpoints.iter().rev();
        let starts = newest_first()
            .filter(|it| it.moment == Moment::Start)
            .take(STARTS_KEPT);
        let ranked = newest_first().take(1).chain(starts).chain(newest_first());
        let (mut ids, mut needed, mut bytes) = (BTreeSet::new(), BTreeSet::new(), 0);
        let size = |digest: &String| {
            self.folder
                .join("files")
                .join(digest)
                .metadata()
                .map_or(0, |it| it.len())
        };
        for (rank, Checkpoint { id, .. }) in ranked.enumerate() {
            let contents = self.listing(*id).unwrap_or_default().into_values();
            let new = BTreeSet::from_iter(contents.filter_map(|entry| match entry.content {
                Content::Kept(digest) if !needed.contains(&digest) => Some(digest),
                _ => None,
            }));
            let more: u64 = new.iter().map(size).sum();
            if rank < 2 || (ids.len() < COUNT_AFTER_CUT && bytes + more <= MAX_BYTES / 4 * 3) {
                ids.insert(*id);
                needed.extend(new);
                bytes += more;
            }
        }
        let gone = Vec::from_iter(
            self.list
                .checkpoints
                .extract_if(.., |it| !ids.contains(&it.id)),
        );
        self.list.bytes = bytes;
        self.save()?;
        let parts = gone
            .iter()
            .flat_map(|it| ["files", "index"].map(|kind| self.part(it.id, kind)));
        let is_needed = |file: &PathBuf| {
            file.file_name()
                .and_then(|it| it.to_str())
                .is_some_and(|it| needed.contains(it))
        };
        for file in
            parts.chain(files::children(&self.folder.join("files")).filter(|it| !is_needed(it)))
        {
            files::remove(&file)?;
        }
        Ok(())
    }
}
