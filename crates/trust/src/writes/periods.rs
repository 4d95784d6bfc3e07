//! The files of the periods that have not ended. Each is locked while its sandbox runs.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Folders, StoreError, digest, files, versioned};
use serde::{Deserialize, Serialize};

use super::snapshot::Snapshot;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Period {
    pub(super) snapshots: Vec<Snapshot>,
}

/// Its own lock gives one process the turn.
pub(super) fn folder(folders: &Folders) -> PathBuf {
    folders.state.join("write-periods")
}

pub(super) fn all(folders: &Folders) -> io::Result<HashSet<PathBuf>> {
    super::json_files(&folder(folders))
}

pub(super) fn load(file: &Path) -> Result<Period, StoreError> {
    Ok(versioned::load(file)?.unwrap_or_default())
}

/// It spares others the reading of a period that is about other folders.
fn tops_file(file: &Path) -> PathBuf {
    file.with_extension("tops")
}

/// Of every period, those snapshots whose top is `wanted`.
pub(super) fn snapshots(
    folders: &Folders,
    wanted: impl Fn(&Path) -> bool,
) -> Result<Vec<Snapshot>, StoreError> {
    let mut found = Vec::new();
    for file in all(folders)? {
        let tops = std::fs::read(tops_file(&file)).unwrap_or_default();
        let tops = serde_json::from_slice::<Vec<PathBuf>>(&tops).ok();
        if tops.is_none_or(|tops| tops.iter().any(|top| wanted(top))) {
            found.extend(
                load(&file)?
                    .snapshots
                    .into_iter()
                    .filter(|it| wanted(&it.top)),
            );
        }
    }
    Ok(found)
}

/// Chooses a new period's file.
pub(super) fn announce(folders: &Folders, tops: &[&PathBuf]) -> io::Result<PathBuf> {
    let file = folder(folders).join(format!("{:032x}.json", fastrand::u128(..)));
    fs_err::write(tops_file(&file), serde_json::to_vec(tops)?)?;
    Ok(file)
}

pub(super) fn remove(file: &Path) -> io::Result<()> {
    files::remove(file)?;
    files::remove(&tops_file(file))
}

/// A second name for a sandbox's last period, which serves again while the `stamps` are the same.
pub(super) struct Spare<'a> {
    pub(super) folder: &'a Path,
    pub(super) stamps: String,
}

impl Spare<'_> {
    /// One that is damaged has another.
    fn name(&self, bytes: &[u8]) -> PathBuf {
        self.folder
            .join(digest(digest(bytes, 64) + &self.stamps, 40))
    }

    /// Returns whether `file` is now that period, and on the disk.
    pub(super) fn reuse(&self, file: &Path) -> bool {
        let fits = |it: &PathBuf| std::fs::read(it).is_ok_and(|bytes| self.name(&bytes) == *it);
        let link = |spare| {
            fs_err::hard_link(spare, file)?;
            fs_err::File::open(file.with_file_name(""))?.sync_all()
        };
        let spare = files::children(self.folder).find(fits);
        spare.is_some_and(|it| link(it).or_log("use the last period again").is_some())
    }

    pub(super) fn keep(&self, file: &Path, bytes: &[u8]) -> io::Result<()> {
        files::remove(self.folder)?;
        fs_err::create_dir(self.folder)?;
        fs_err::hard_link(file, self.name(bytes))
    }
}
