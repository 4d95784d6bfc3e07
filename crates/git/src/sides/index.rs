//! An index as a list of entries. Only entries cross the wall: the file itself could name any path.

mod entries;
mod parse;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::files;

pub(crate) use self::entries::{Changes, Entries, Entry};
use self::entries::{INTENDED, SKIPPED};
pub(crate) use self::parse::{Listing, Unlisted, parse};
use crate::disk::{self, path_of};
use crate::error::{GitError, Result};
use crate::objects::quarantine::Quarantine;
use crate::repo::command::{Git, terminated};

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

    /// `sparse` is as for [`parse`]. The quarantine must have the other half of a split index.
    pub(crate) fn list(&self, quarantine: &Quarantine, sparse: bool) -> Result<Listing> {
        let parse = |file: &Self| parse(&file.bytes, quarantine.oid_length() / 2, sparse);
        let mut parsed = parse(self);
        if matches!(parsed, Err(Unlisted::Indirect)) {
            let draft = Draft::of(self, quarantine)?;
            let rewrite = || {
                draft
                    .git()
                    .args(["update-index", "--no-split-index", "--force-write-index"])
                    .run()
            };
            // One failure does not show damage: git may have been killed.
            rewrite().or_else(|_| rewrite())?;
            parsed = parse(&draft.file()?);
        }
        parsed.map_err(|why| GitError::BadIndex(why.to_string()))
    }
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
}

impl<'a> Draft<'a> {
    pub(crate) fn of(index: &IndexFile, quarantine: &'a Quarantine) -> Result<Self> {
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
        })
    }

    pub(crate) fn git(&self) -> Git {
        let git = self
            .quarantine
            .git()
            .env("GIT_INDEX_FILE", self.folder.join("index"));
        git.work_tree(&self.folder.join("empty"))
            .bounded()
            .set("core.splitIndex=false")
            .set("core.protectHFS=true")
    }

    /// Makes the changes that git accepts. Their paths must be safe.
    pub(crate) fn apply(&self, changes: &Changes) -> Result<()> {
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
        if marked(SKIPPED).chain(marked(INTENDED)).next().is_none() {
            return Ok(());
        }
        let taken = parse(&self.file()?.bytes, self.quarantine.oid_length() / 2, false);
        let taken = taken.unwrap_or_default().entries;
        let [skipped, intended] = [SKIPPED, INTENDED].map(|mark| {
            let paths = marked(mark).map(|(path, _)| path);
            Vec::from_iter(paths.filter(|path| taken.get(path).is_some()))
        });
        self.flag("--skip-worktree", &skipped)?;
        // A path that no file can have must not hold back the others.
        self.intend(&intended, changes)
            .or_log("stage the intent to add");
        Ok(())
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
    pub(crate) fn flag(&self, flag: &str, paths: &[impl AsRef<[u8]>]) -> Result<()> {
        if !paths.is_empty() {
            self.git()
                .args(["update-index", flag, "-z", "--stdin"])
                .input(terminated(paths))
                .run()?;
        }
        Ok(())
    }

    pub(crate) fn file(&self) -> Result<IndexFile> {
        Ok(IndexFile {
            bytes: disk::read(&self.folder.join("index"))?
                .unwrap_or_default()
                .into(),
            modified: self.modified,
        })
    }
}
