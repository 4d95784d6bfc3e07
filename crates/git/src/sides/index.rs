//! An index as a list of entries. Only entries cross the wall: the file itself could name any path.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use cofferdam_store::files;

use crate::disk::{self, path_of};
use crate::error::Result;
use crate::objects::quarantine::Quarantine;
use crate::refs::names::Oid;
use crate::repo::command::{Git, records, terminated};

const GITLINK: &str = "160000";
const EMPTY_BLOBS: [&str; 2] = [
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
];

const PLAIN: &str = "H";
/// Outside the sparse checkout.
const SKIPPED: &str = "S";
/// Added with `git add -N`.
const INTENDED: &str = "N";

#[derive(Debug, Clone)]
pub(crate) struct IndexFile {
    /// Empty if there is no index yet. Clones are compared by their address.
    pub(crate) bytes: Arc<Vec<u8>>,
    /// Git distrusts the entries that are as new as this, so an edit keeps it.
    pub(crate) modified: SystemTime,
}

impl IndexFile {
    pub(crate) fn absent() -> Self {
        Self {
            bytes: Arc::default(),
            modified: SystemTime::now(),
        }
    }

    /// False only if no entry has a gitlink's mode. The other half of a split index is not looked
    /// at.
    pub(crate) fn may_hold_gitlink(&self) -> bool {
        const MODE: [u8; 4] = 0o160_000_u32.to_be_bytes();
        // Before version 4 entries are padded, so a mode lies four bytes past a multiple of eight.
        let step = match self.bytes.first_chunk() {
            Some(b"DIRC\0\0\0\x02" | b"DIRC\0\0\0\x03") => 8,
            Some(b"DIRC\0\0\0\x04") => 1,
            _ => return true,
        };
        self.bytes
            .windows(4)
            .skip(4)
            .step_by(step)
            .any(|field| field == MODE)
    }
}

/// A mark, and then `MODE OID STAGE` for each stage of one path, with commas between.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry(String);

impl Entry {
    fn stages(&self) -> impl Iterator<Item = &str> {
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
    fn settle_gitlink(&mut self) {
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

pub(crate) type Entries = BTreeMap<Vec<u8>, Entry>;
/// `None` removes a path.
pub(crate) type Changes = BTreeMap<Vec<u8>, Option<Entry>>;

#[derive(Debug, Clone, Default)]
pub(crate) struct Listing {
    pub(crate) entries: Entries,
    /// The gitlinks that git would look into.
    pub(crate) open_gitlinks: BTreeSet<Vec<u8>>,
}

pub(crate) fn serialize(entries: &Entries) -> Vec<u8> {
    terminated(
        entries
            .iter()
            .flat_map(|(path, entry)| [entry.0.as_bytes(), path]),
    )
}

pub(crate) fn deserialize(bytes: &[u8]) -> Entries {
    let fields: Vec<&[u8]> = records(bytes).collect();
    let entry = |[entry, path]: &[&[u8]; 2]| {
        (
            path.to_vec(),
            Entry(String::from_utf8_lossy(entry).into_owned()),
        )
    };
    fields.as_chunks().0.iter().map(entry).collect()
}

/// Whether a checkout of `path` stays in the worktree and out of any git dir.
pub(crate) fn is_safe_path(path: &[u8]) -> bool {
    let unsafe_part =
        |part: &[u8]| matches!(part, b"" | b"." | b"..") || part.eq_ignore_ascii_case(b".git");
    !path.split(|byte| *byte == b'/').any(unsafe_part)
}

/// A copy of an index, for git to read and edit in the quarantine, with an empty worktree.
pub(crate) struct Draft<'a> {
    quarantine: &'a Quarantine,
    folder: PathBuf,
    modified: SystemTime,
    /// Elsewhere the skip-worktree flag does not cross, as it would hide a changed file from the
    /// user.
    sparse: bool,
}

impl<'a> Draft<'a> {
    pub(crate) fn of(index: &IndexFile, quarantine: &'a Quarantine, sparse: bool) -> Result<Self> {
        let folder = quarantine.path().join("draft");
        files::remove(&folder)?;
        fs_err::create_dir_all(folder.join("empty"))?;
        if !index.bytes.is_empty() {
            fs_err::write(folder.join("index"), &*index.bytes)?;
        }
        Ok(Self {
            quarantine,
            folder,
            modified: index.modified,
            sparse,
        })
    }

    pub(crate) fn git(&self) -> Git {
        let git = self
            .quarantine
            .git()
            .env("GIT_INDEX_FILE", self.folder.join("index"));
        git.work_tree(&self.folder.join("empty"))
            .set("core.splitIndex=false")
            .set("core.protectHFS=true")
    }

    pub(crate) fn list(&self) -> Result<Listing> {
        let listed = self.git().args(["ls-files", "--stage", "-v", "-z"]).run()?;
        let (mut entries, mut open_gitlinks) = (Vec::<(Vec<u8>, Entry)>::new(), BTreeSet::new());
        for record in records(&listed) {
            let Some(tab) = record.iter().position(|byte| *byte == b'\t') else {
                continue;
            };
            let (head, path) = (String::from_utf8_lossy(&record[..tab]), &record[tab + 1..]);
            let Some((tag, stage)) = head.split_once(' ') else {
                continue;
            };
            if stage.starts_with(GITLINK) && tag == PLAIN {
                open_gitlinks.insert(path.to_vec());
            }
            let mark = if self.sparse && tag.eq_ignore_ascii_case(SKIPPED) {
                SKIPPED
            } else {
                PLAIN
            };
            match entries.last_mut() {
                Some((last, entry)) if last == path => entry.0.extend([",", stage]),
                _ => entries.push((path.to_vec(), Entry([mark, stage].concat()))),
            }
        }
        for (_, entry) in entries.iter_mut().filter(|(_, entry)| entry.is_gitlink()) {
            entry.settle_gitlink();
        }
        self.mark_intended(&mut entries)?;
        Ok(Listing {
            entries: entries.into_iter().collect(),
            open_gitlinks,
        })
    }

    /// An intended file is listed as an empty one, and only a diff tells them apart.
    fn mark_intended(&self, entries: &mut [(Vec<u8>, Entry)]) -> Result<()> {
        let empty = |entry: &Entry| {
            entry
                .0
                .get(8..)
                .and_then(|rest| rest.strip_suffix(" 0"))
                .is_some_and(|oid| EMPTY_BLOBS.contains(&oid))
        };
        let mut doubtful = entries
            .iter_mut()
            .filter(|(_, entry)| empty(entry))
            .peekable();
        if doubtful.peek().is_none() {
            return Ok(());
        }
        let mut header = [0; 8];
        std::io::Read::read_exact(
            &mut fs_err::File::open(self.folder.join("index"))?,
            &mut header,
        )?;
        // Version 2 has no room for the flag.
        if header == *b"DIRC\0\0\0\x02" {
            return Ok(());
        }
        let nothing = self
            .git()
            .args(["hash-object", "-t", "tree", "--stdin"])
            .text()?;
        let args = [
            "diff-index",
            "--cached",
            "--ita-invisible-in-index",
            "--name-only",
            "-z",
            &nothing,
        ];
        let listed = self.git().args(args).run()?;
        let added: BTreeSet<&[u8]> = records(&listed).collect();
        for (_, entry) in doubtful.filter(|(path, _)| !added.contains(&path[..])) {
            entry.0.replace_range(..1, INTENDED);
        }
        Ok(())
    }

    /// Makes the changes that git accepts, and lists the result. Their paths must be safe.
    pub(crate) fn apply(&self, changes: &Changes) -> Result<Listing> {
        let marked = |mark| {
            changes.iter().filter(move |(_, entry)| {
                entry
                    .as_ref()
                    .is_some_and(|entry| entry.0.starts_with(mark))
            })
        };
        let removal = format!("0 {}", "0".repeat(self.quarantine.oid_length()));
        let removals = changes.keys().map(|path| (removal.as_str(), path));
        let additions = changes.iter().flat_map(|(path, entry)| {
            entry
                .iter()
                .flat_map(Entry::stages)
                .map(move |stage| (stage, path))
        });
        let lines = removals
            .chain(additions)
            .map(|(stage, path)| [stage.as_bytes(), b"\t", path].concat());
        self.git()
            .args(["update-index", "-z", "--index-info"])
            .input(terminated(lines))
            .run()?;
        let listing = self.list()?;
        let [skipped, intended] = [SKIPPED, INTENDED].map(|mark| {
            marked(mark)
                .map(|(path, _)| path)
                .filter(|path| listing.entries.contains_key(*path))
                .collect::<Vec<_>>()
        });
        if skipped.is_empty() && intended.is_empty() {
            return Ok(listing);
        }
        self.flag("--skip-worktree", &skipped)?;
        self.intend(&intended, changes)?;
        self.list()
    }

    fn intend(&self, paths: &[&Vec<u8>], changes: &Changes) -> Result<()> {
        self.flag("--force-remove", paths)?;
        for path in paths {
            let file = self.folder.join("empty").join(path_of(path));
            fs_err::create_dir_all(file.parent().unwrap_or(&self.folder))?;
            fs_err::write(&file, "")?;
            if changes[*path]
                .as_ref()
                .is_some_and(|entry| entry.0.contains("100755 "))
            {
                fs_err::set_permissions(
                    &file,
                    std::os::unix::fs::PermissionsExt::from_mode(0o755),
                )?;
            }
        }
        if !paths.is_empty() {
            let args = [
                "add",
                "--intent-to-add",
                "--force",
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
            ];
            self.git().args(args).input(terminated(paths)).run()?;
        }
        Ok(())
    }

    /// Runs `git update-index FLAG` on paths that the index holds.
    pub(crate) fn flag(&self, flag: &str, paths: &[&Vec<u8>]) -> Result<()> {
        if !paths.is_empty() {
            self.git()
                .args(["update-index", flag, "-z", "--stdin"])
                .input(terminated(paths))
                .run()?;
        }
        Ok(())
    }

    pub(crate) fn into_file(self) -> Result<IndexFile> {
        Ok(IndexFile {
            bytes: disk::read(&self.folder.join("index"))?
                .unwrap_or_default()
                .into(),
            modified: self.modified,
        })
    }
}
