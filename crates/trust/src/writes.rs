//! What sandboxes have written to the host's folders.
//!
//! A period keeps a snapshot of each writable folder from before its first command. When it ends,
//! each difference becomes a mark in that folder's ledger, and the snapshot is deleted.

mod ledger;
mod migration;
mod periods;
mod snapshot;
mod walk;

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_store::keyed::Envelope;
use cofferdam_store::{Folders, Keyed, Listings, Lock, files, versioned};
use serde::de::IgnoredAny;

use self::ledger::{LEDGERS, Ledger};
use self::periods::{Period, Spare};
use self::snapshot::{Entry, Snapshot, watched};
use self::walk::Walk;
use crate::stored::Approved;
use crate::{Inputs, TrustError};

/// A folder that is gone may be on a disk that is not mounted.
const KEPT_WHEN_GONE: Duration = Duration::from_secs(90 * 24 * 3600);

/// A time in which a sandbox can write. If it is dropped, the next reader ends it.
#[derive(Debug)]
pub struct WritePeriod {
    folders: Folders,
    file: PathBuf,
    /// As the file has it, if that was written anew.
    period: Option<Period>,
    /// Each folder, with the stamp of its walk.
    stamps: Vec<(PathBuf, Option<String>)>,
    listings: Listings,
    _alive: Lock,
}

impl WritePeriod {
    /// No command may run in the sandbox until this has returned.
    /// What it lists, now and at its end, is left in `listings`. `spare` is a folder of the
    /// sandbox's own, out of its reach, which speeds up its next start.
    pub fn begin(
        folders: &Folders,
        writable: Vec<PathBuf>,
        listings: Listings,
        spare: &Path,
    ) -> io::Result<Self> {
        let _step = log::step("note the writable folders' content");
        let begun =
            Writes::take_turn(folders).and_then(|writes| writes.begin(&writable, listings, spare));
        begun.map_err(io::Error::other)
    }

    /// Nothing may be running in the sandbox.
    pub fn end(self) -> io::Result<()> {
        let _step = log::step("note what the sandbox wrote");
        let writes = Writes::take_turn(&self.folders).map_err(io::Error::other)?;
        self.listings.refresh();
        writes.end_own(&self).map_err(io::Error::other)?;
        for file in files::children(&self.folders.state.join(LEDGERS)) {
            remove_if_abandoned(&file).or_log("tidy a ledger");
        }
        Ok(())
    }
}

/// A merge is about to bring a sandbox's versions of these paths to the checkout at `top`.
pub fn note_landing(folders: &Folders, top: &Path, paths: &[PathBuf]) -> Result<(), TrustError> {
    let _turn = Writes::take_turn(folders)?;
    Ledger::file(folders, top).update(|ledger| {
        for path in paths {
            ledger.mark(&top.join(path), None, None);
        }
    })?;
    Ok(())
}

/// A new worktree at `to` may have what sandboxes wrote to the one at `from`, or landed there.
pub fn note_copy(folders: &Folders, from: &Path, to: &Path) -> Result<(), TrustError> {
    let _turn = Writes::take_turn(folders)?;
    let source = Ledger::file(folders, from).load()?;
    if source != Ledger::default() {
        Ledger::file(folders, to).update(|ledger| ledger.inherit(&source, from, to))?;
    }
    Ok(())
}

/// While one exists, no period begins or ends elsewhere.
pub(crate) struct Writes<'a> {
    folders: &'a Folders,
    _turn: Lock,
}

impl<'a> Writes<'a> {
    fn take_turn(folders: &'a Folders) -> Result<Self, TrustError> {
        fs_err::create_dir_all(periods::folder(folders))?;
        Ok(Self {
            folders,
            _turn: Lock::wait(&periods::folder(folders))?,
        })
    }

    /// `None` if no sandbox has ever run.
    fn existing(folders: &'a Folders) -> Result<Option<Self>, TrustError> {
        if !periods::folder(folders).exists() && !migration::is_due(folders) {
            return Ok(None);
        }
        Self::take_turn(folders).map(Some)
    }

    /// Ends the periods that nobody else will.
    pub(crate) fn recover(folders: &'a Folders) -> Result<(), TrustError> {
        match Self::existing(folders)? {
            Some(writes) => writes.end_abandoned(),
            None => Ok(()),
        }
    }

    /// Those of `paths` whose content in `now` may be a sandbox's.
    pub(crate) fn suspects(
        folders: &'a Folders,
        paths: &BTreeSet<&Path>,
        now: &Inputs,
    ) -> Result<BTreeSet<PathBuf>, TrustError> {
        let Some(writes) = Self::existing(folders)? else {
            return Ok(BTreeSet::new());
        };
        let names: Vec<_> = paths.iter().map(|path| (*path, true_name(path))).collect();
        let holds_one = |top: &Path| {
            names
                .iter()
                .any(|(path, name)| path.starts_with(top) || name.starts_with(top))
        };
        let (running, own) = (
            periods::snapshots(folders, holds_one)?,
            files::real(&folders.state),
        );
        let mut ledgers = Vec::new();
        for file in writes.ledgers_over(names.iter().flat_map(|(path, name)| [*path, name]))? {
            ledgers.push(file.load()?);
        }
        // A sandbox may have put a file back and ended, since `now` was read.
        let again = Inputs::of(paths, now)?;
        let is_suspect = |path: &Path, name: &Path| {
            let entry = Entry::of(now, path);
            let differs =
                |before: &Snapshot| before.entry(name).is_none_or(|was| !was.is_same(&entry));
            name.starts_with(&own)
                || again.content(path) != now.content(path)
                || ledgers
                    .iter()
                    .any(|ledger| ledger.suspects(name, now.content(path)))
                || running
                    .iter()
                    .any(|before| name.starts_with(&before.top) && differs(before))
        };
        let found = names
            .iter()
            .filter(|(path, name)| is_suspect(path, path) || is_suspect(path, name));
        Ok(found.map(|(path, _)| path.to_path_buf()).collect())
    }

    /// From now on a change to one of `paths` is the user's, if it is still as in `approved`.
    pub(crate) fn settle(
        folders: &'a Folders,
        paths: &BTreeSet<PathBuf>,
        approved: &Inputs,
    ) -> Result<(), TrustError> {
        let Some(writes) = Self::existing(folders)? else {
            return Ok(());
        };
        for file in writes.ledgers_over(paths.iter().map(PathBuf::as_path))? {
            let ledger = file.load()?;
            let mut open: Vec<_> = paths
                .iter()
                .filter(|path| ledger.is_open(path, approved.content(path)))
                .collect();
            let now = Inputs::of(&open, approved)?;
            open.retain(|path| now.content(path) == approved.content(path));
            if !open.is_empty() {
                file.update(|ledger| {
                    for path in open {
                        ledger.settle(path, approved.content(path));
                    }
                })?;
            }
        }
        Ok(())
    }

    fn walk(&self, top: &Path, listings: &Listings) -> Result<(Walk, Inputs), TrustError> {
        let known = Approved::file(self.folders, top).load()?.known;
        Ok((Walk::of(top, &known, listings), known))
    }

    fn begin(
        &self,
        writable: &[PathBuf],
        listings: Listings,
        spare_folder: &Path,
    ) -> Result<WritePeriod, TrustError> {
        self.end_abandoned()?;
        let tops = watched(self.folders, writable);
        let overlap = |one: &Path, other: &Path| one.starts_with(other) || other.starts_with(one);
        let running =
            periods::snapshots(self.folders, |it| tops.iter().any(|top| overlap(top, it)))?;
        let walks = tops.iter().map(|top| self.walk(top, &listings));
        let walks = walks.collect::<Result<Vec<_>, _>>()?;
        let stamps = Vec::from_iter(walks.iter().map(|(it, _)| (it.top.clone(), it.stamp())));
        let spare = Option::from_iter(stamps.iter().map(|it| it.1.as_deref()));
        let spare = spare.map(|stamps| Spare {
            folder: spare_folder,
            stamps,
        });
        let file = periods::announce(self.folders, &Vec::from_iter(&tops))?;
        let mut period = None;
        if !(running.is_empty() && spare.as_ref().is_some_and(|it| it.reuse(&file))) {
            let mut snapshots = Vec::new();
            for (walk, known) in &walks {
                let snapshot = Snapshot::of(walk, known, None);
                // Otherwise one sandbox could plant a file for as long as the other takes to start.
                for before in running.iter().filter(|it| overlap(&it.top, &walk.top)) {
                    self.record(before, &snapshot, known)?;
                }
                snapshots.push(snapshot);
            }
            let bytes = versioned::encode(period.insert(Period { snapshots }))?;
            files::save(&file, &bytes)?;
            spare.and_then(|it| {
                it.keep(&file, &bytes)
                    .or_log("keep the period for the next start")
            });
        }
        Ok(WritePeriod {
            folders: self.folders.clone(),
            _alive: Lock::wait(&file)?,
            file,
            period,
            stamps,
            listings,
        })
    }

    fn end_own(&self, own: &WritePeriod) -> Result<(), TrustError> {
        let mut changed = Vec::new();
        for (top, stamp) in &own.stamps {
            let (walk, known) = self.walk(top, &own.listings)?;
            let is_as_before = stamp.is_some() && *stamp == walk.stamp();
            if !(is_as_before
                && Ledger::file(self.folders, top)
                    .load()?
                    .is_abreast(&walk.unlisted))
            {
                changed.push((walk, known));
            }
        }
        if !changed.is_empty() {
            match &own.period {
                Some(period) => self.compare(period, &changed)?,
                None => self.compare(&periods::load(&own.file)?, &changed)?,
            }
        }
        Ok(periods::remove(&own.file)?)
    }

    fn compare(&self, period: &Period, walks: &[(Walk, Inputs)]) -> Result<(), TrustError> {
        for (walk, known) in walks {
            for before in period.snapshots.iter().filter(|it| it.top == walk.top) {
                self.record(before, &Snapshot::of(walk, known, Some(before)), known)?;
            }
        }
        Ok(())
    }

    fn end_abandoned(&self) -> Result<(), TrustError> {
        if migration::is_due(self.folders) {
            migration::run(self.folders)?;
        }
        for file in periods::all(self.folders)? {
            if !Lock::is_held(&file) {
                tracing::debug!("end the abandoned period {}", file.display());
                let period = periods::load(&file)?;
                let walks = period
                    .snapshots
                    .iter()
                    .map(|it| self.walk(&it.top, &Listings::default()));
                self.compare(&period, &walks.collect::<Result<Vec<_>, _>>()?)?;
                periods::remove(&file)?;
            }
        }
        Ok(())
    }

    /// One snapshot's top is within the other's.
    fn record(
        &self,
        before: &Snapshot,
        after: &Snapshot,
        known: &Inputs,
    ) -> Result<(), TrustError> {
        let top = if after.top.starts_with(&before.top) {
            &after.top
        } else {
            &before.top
        };
        let file = Ledger::file(self.folders, top);
        let old = file.load()?;
        let mut new = old.clone();
        new.record(top, before, after, known);
        if new != old {
            file.update(|ledger| *ledger = new)?;
        }
        Ok(())
    }

    fn ledgers_over<'p>(
        &self,
        paths: impl Iterator<Item = &'p Path>,
    ) -> io::Result<Vec<Keyed<Ledger>>> {
        let stored = json_files(&self.folders.state.join(LEDGERS))?;
        let tops: HashSet<&Path> = paths.flat_map(Path::ancestors).collect();
        Ok(tops
            .into_iter()
            .map(|top| Ledger::file(self.folders, top))
            .filter(|file| stored.contains(file.path()))
            .collect())
    }
}

/// A folder that cannot be listed is an error, since it may hold the evidence.
fn json_files(folder: &Path) -> io::Result<HashSet<PathBuf>> {
    let entries = files::optional(fs_err::read_dir(folder))?
        .into_iter()
        .flatten();
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<HashSet<_>>>()?;
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "json")
    });
    Ok(paths)
}

/// As a listing spells it, where the file system ignores case.
fn true_name(path: &Path) -> PathBuf {
    if path.is_symlink() {
        path.to_owned()
    } else {
        files::real(path)
    }
}

fn remove_if_abandoned(file: &Path) -> Result<(), TrustError> {
    if fs_err::metadata(file)?
        .modified()?
        .elapsed()
        .is_ok_and(|age| age > KEPT_WHEN_GONE)
        && let Some(Envelope::<IgnoredAny> { subject, .. }) = versioned::load(file)?
    {
        if Path::new(&subject).try_exists()? {
            fs_err::File::open(file)?
                .file()
                .set_modified(SystemTime::now())?;
        } else {
            fs_err::remove_file(file)?;
        }
    }
    Ok(())
}
