//! Turns the log of times at which sandboxes ran, which earlier versions kept, into marks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_store::keyed::Envelope;
use cofferdam_store::{Folders, Lock, files, versioned};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::ledger::Ledger;
use super::snapshot::{Snapshot, watched};
use super::walk::Walk;
use crate::TrustError;
use crate::content::change_time;
use crate::stored::{Approved, OLD_NAMED, OLD_RECORDS, OldApproval, OldRecord};

/// Each file holds one [`Period`] a line. That of a running sandbox is locked, and has no end yet.
const FOLDER: &str = "exposure-1";

#[derive(Deserialize)]
struct Period {
    start: i64,
    end: i64,
    folders: Vec<PathBuf>,
}

pub(super) fn is_due(folders: &Folders) -> bool {
    folders.state.join(FOLDER).exists()
}

/// It stays due for as long as an earlier version's sandbox runs.
pub(super) fn run(folders: &Folders) -> Result<(), TrustError> {
    let _step = log::step("take over the exposure log");
    let folder = folders.state.join(FOLDER);
    let _turn = Lock::wait(&folder)?;
    let (mut periods, mut ended) = (Vec::<Period>::new(), Vec::new());
    for entry in fs_err::read_dir(&folder)? {
        let path = entry?.path();
        if !Lock::is_held(&path) {
            ended.push(path.clone());
        }
        // A line that was cut short belongs to a file that was kept.
        let text = fs_err::read(&path)?;
        periods.extend(
            text.split(|&byte| byte == b'\n')
                .filter_map(|line| serde_json::from_slice(line).ok()),
        );
    }
    let old = old_approvals(folders);
    let mut by_top = BTreeMap::<PathBuf, Vec<&Period>>::new();
    for period in &periods {
        for top in watched(folders, &period.folders)
            .into_iter()
            .filter(|top| top.exists())
        {
            by_top.entry(top).or_default().push(period);
        }
    }
    for (top, own) in by_top {
        let mut known = old.known.clone();
        known.retain(|path| path.starts_with(&top));
        known.extend(&Approved::file(folders, &top).load()?.known);
        let now = Snapshot::of(
            &Walk::of(&top, &known, &cofferdam_store::Listings::default()),
            &known,
            None,
        );
        let paths = now
            .paths()
            .chain(old.build.used.iter().map(PathBuf::as_path))
            .filter(|path| path.starts_with(&top));
        let mut marks = Vec::new();
        for path in
            paths.filter(|path| old.build.suspect.contains(*path) || was_changed(path, &top, &own))
        {
            let content = now.entry(path).and_then(|entry| entry.content);
            if content.as_deref() != Some(known.content(path)) {
                marks.push((path, content));
            }
        }
        Ledger::file(folders, &top).update(|ledger| {
            for (path, content) in &marks {
                ledger.mark(path, None, content.clone());
            }
            ledger.unlisted.extend(now.unlisted.iter().cloned());
        })?;
    }
    for file in ended {
        fs_err::remove_file(file)?;
    }
    if files::children(&folder).next().is_none() {
        fs_err::remove_dir(&folder)?;
    }
    Ok(())
}

/// All of them as one.
fn old_approvals(folders: &Folders) -> OldApproval {
    let records = contents::<OldRecord>(&folders.state.join(OLD_RECORDS));
    let named = contents::<OldApproval>(&folders.state.join(OLD_NAMED));
    let mut all = OldApproval::default();
    for OldApproval { known, build } in records
        .into_iter()
        .filter_map(|it| it.approval)
        .chain(named)
    {
        all.known.extend(&known);
        all.build.used.extend(build.used);
        all.build.suspect.extend(build.suspect);
    }
    all
}

/// A damaged file is reported when its own project is opened.
fn contents<T: DeserializeOwned>(folder: &Path) -> Vec<T> {
    let load = |file: PathBuf| {
        versioned::load::<Envelope<T>>(&file)
            .or_log("read an approval")
            .flatten()
    };
    files::children(folder)
        .filter_map(load)
        .map(|found| found.content)
        .collect()
}

/// Whether the entry was last changed, removed or moved into place in one of the periods.
fn was_changed(path: &Path, top: &Path, periods: &[&Period]) -> bool {
    let time = |path: &Path| {
        path.symlink_metadata()
            .ok()
            .map(|metadata| change_time(&metadata))
    };
    let is_covered = |time: i64| {
        periods
            .iter()
            .any(|period| period.start < time && time < period.end)
    };
    let Some(own) = time(path) else {
        return path.ancestors().find_map(time).is_some_and(is_covered);
    };
    // Renaming a folder leaves the times of its files alone. The top cannot be renamed from inside.
    let parts = path
        .ancestors()
        .take_while(|part| *part != top || (*part == path && !top.is_dir()));
    parts
        .filter_map(time)
        .any(|time| time >= own && is_covered(time))
}
