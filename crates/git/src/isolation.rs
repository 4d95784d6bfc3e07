//! One run of a sandbox on a workspace, from the set-up of its private git dirs to its last sync.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use cofferdam_spec::{Content, Mount};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::error::{GitError, Result};
use crate::layout::{self, IsolationPlan};
use crate::ledger::{Ledger, Unit};
use crate::mirror::{Mirror, Mode};
use crate::refs::differing_keys;
use crate::summary::{Change, Summary, Work};
use crate::survey::{Inventory, Survey, Surveyor};
use crate::{disarm, files, pin, seed};

/// How long a start, or a sync that was asked for, waits for another git's lock.
const PATIENCE: Duration = Duration::from_secs(3);

/// What is stored about the latest run.
#[derive(Debug, Serialize, Deserialize)]
struct Run {
    workspace: PathBuf,
    units: Vec<Unit>,
    /// The folders in the workspace that the sandbox cannot reach.
    masked: Vec<PathBuf>,
    /// Until the workspace has been compared with it.
    inventory: Option<Inventory>,
    summary: Summary,
    /// Whether the host has everything.
    finished: bool,
}

fn run_file(store: &Path) -> PathBuf {
    store.join("run.json")
}

fn survey_file(store: &Path) -> PathBuf {
    store.join("folders.json")
}

/// Every mount has its source, so the container can start. No command may run in it before [`Self::start`].
pub struct Prepared {
    store: PathBuf,
    workspace: PathBuf,
    units: Vec<(Unit, Config, Ledger)>,
    masked: Vec<PathBuf>,
    notices: Vec<String>,
}

pub struct Isolation {
    store: PathBuf,
    run: Run,
    surveyor: Surveyor,
    pub(crate) mirrors: Vec<Mirror>,
}

impl IsolationPlan<'_> {
    /// Recovers the last run, and sets up for the next. The sandbox's container must not be running.
    pub fn prepare(&self) -> Result<(Prepared, Vec<Mount>)> {
        let recovered = recover(self.store)?.filter(|(summary, fresh)| *fresh && summary.needs_attention());
        let mut layout = self.layout()?;
        layout.notices.extend(recovered.map(|(summary, _)| summary.to_string()));
        fs_err::create_dir_all(self.store)?;
        files::remove(&run_file(self.store))?;
        fs_err::write(self.empty_file(), "")?;
        let mut units = Vec::new();
        for (unit, config) in layout.units {
            let mut ledger = files::load(&unit.ledger())?.unwrap_or_default();
            seed::furnish(&unit, &config, &mut ledger)?;
            files::save(&unit.ledger(), &ledger)?;
            units.push((unit, config.all, ledger));
        }
        for (folder, copy) in &layout.copies {
            fs_err::create_dir_all(folder)?;
            fs_err::create_dir_all(copy)?;
            files::unlock(copy);
            seed::copy_hooks(folder, copy, self.workspace)?;
        }
        // The engine would make mount points as root, and follow any link that the sandbox left there.
        for target in layout.mounts.keys().map(PathBuf::as_path).chain([self.workspace]) {
            let holder = target
                .ancestors()
                .skip(1)
                .find(|above| *above == self.workspace || layout.mounts.contains_key(*above));
            if let Some((unit, ..)) =
                units.iter().find(|(unit, ..)| Some(&*unit.repository.common_dir) == holder)
            {
                files::force_folder(
                    &unit.private(),
                    target.strip_prefix(&unit.repository.common_dir).unwrap_or(target),
                )?;
            }
        }
        let masked = layout.mounts.iter().filter(|(_, source)| **source == Content::Hide);
        let masked = masked.map(|(target, _)| target.clone()).collect();
        let prepared = Prepared {
            store: self.store.to_owned(),
            workspace: self.workspace.to_owned(),
            units,
            masked,
            notices: layout.notices,
        };
        Ok((prepared, layout::listed(layout.mounts)))
    }
}

impl Prepared {
    /// Does the work that grows with the repository, and can be done while the container starts.
    /// Also returns what the user is to be told.
    pub fn start(self) -> Result<(Isolation, Vec<String>)> {
        let Self { store, workspace, units, masked, mut notices } = self;
        let listed = units.iter().map(|(unit, ..)| unit.clone()).collect();
        let mut run = Run {
            workspace,
            units: listed,
            masked,
            inventory: None,
            summary: Summary::default(),
            finished: false,
        };
        let start = |(unit, config, ledger)| Mirror::start(unit, config, ledger, &mut notices);
        let mirrors = units.into_iter().map(start).collect::<Result<_>>()?;
        let mut surveyor = Surveyor::load(&survey_file(&store));
        let survey = run.survey(&mut surveyor);
        run.inventory = Some(Inventory { hazards: disarm::hazards(&survey), sensitive: survey.sensitive });
        files::save(&run_file(&store), &run)?;
        let mut isolation = Isolation { store, run, surveyor, mirrors };
        isolation.mirrors.iter_mut().try_for_each(close_gitlinks)?;
        Ok((isolation, notices))
    }
}

/// No command may run while a gitlink is open.
fn close_gitlinks(mirror: &mut Mirror) -> Result<()> {
    patiently(|| mirror.close_gitlinks())?;
    refuse_if_locked(
        mirror,
        "this lock keeps a submodule's folder from being guarded",
        "let that git command end, or delete the lock if none is running; then run again",
    )
}

/// Repeats an `attempt` that says it met a lock, until it does not or [`PATIENCE`] runs out.
fn patiently(mut attempt: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while attempt()? && began.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(25));
    }
    Ok(())
}

fn refuse_if_locked(mirror: &Mirror, why: &'static str, remedy: &'static str) -> Result<()> {
    if mirror.index_locked {
        return Err(GitError::Layout {
            path: mirror.unit.repository.git_dir.join("index.lock"),
            why,
            remedy,
        });
    }
    Ok(())
}

impl Run {
    fn survey(&self, surveyor: &mut Surveyor) -> Survey {
        let git_dirs = self.units.iter().map(|unit| &unit.repository.common_dir);
        surveyor.take(&self.workspace, &git_dirs.chain(&self.masked).cloned().collect::<Vec<_>>())
    }

    /// Compares the workspace with the inventory, once, and disarms what is new.
    fn inspect(&mut self, store: &Path, surveyor: &mut Surveyor) -> Result<()> {
        let Some(inventory) = self.inventory.take() else { return Ok(()) };
        self.units.iter().for_each(|unit| files::unlock(&unit.private()));
        let survey = self.survey(surveyor);
        for (folder, error) in &survey.unlisted {
            let shown = folder.display();
            self.summary.warnings.push(format!("could not check {shown}, so run no git there: {error}"));
        }
        for (path, outcome) in disarm::disarm(&survey, &inventory.hazards, &self.units) {
            let shown = path.strip_prefix(&self.workspace).unwrap_or(&path).display();
            match outcome {
                Ok(()) => self.summary.disarmed.push(shown.to_string()),
                Err(error) => self
                    .summary
                    .warnings
                    .push(format!("could not disarm {shown}, so run no git there: {error}")),
            }
        }
        for path in differing_keys(&inventory.sensitive, &survey.sensitive) {
            let change = match (inventory.sensitive.contains_key(path), survey.sensitive.contains_key(path)) {
                (false, _) => Change::Added,
                (_, false) => Change::Removed,
                _ => Change::Changed,
            };
            self.summary.sensitive_files.insert(path.clone(), change);
        }
        files::save(&run_file(store), self)
    }
}

impl Isolation {
    /// One sync that waits for nothing. Returns whether it met a lock, so that another should follow soon.
    pub fn step(&mut self) -> Result<bool> {
        self.sync_all(Mode::Live)
    }

    fn sync_all(&mut self, mode: Mode) -> Result<bool> {
        // Submodules come first, so that a gitlink never arrives before its commit.
        let outcomes: Vec<Result<()>> =
            self.mirrors.iter_mut().rev().map(|mirror| mirror.sync(mode)).collect();
        outcomes.into_iter().collect::<Result<()>>()?;
        Ok(self.mirrors.iter().any(|mirror| mirror.unfinished))
    }

    fn sync_patiently(&mut self, mode: Mode) -> Result<Summary> {
        patiently(|| self.sync_all(mode))?;
        for mirror in &self.mirrors {
            refuse_if_locked(
                mirror,
                "this lock keeps the sandbox's staged changes off the host; its commits have arrived",
                "let that git command end, or delete the lock if none is running; then run `cofferdam sync`",
            )?;
        }
        let mut summary = self.run.summary.clone();
        for mirror in &mut self.mirrors {
            let work = Work::of(mirror)?;
            let path =
                mirror.unit.repository.worktree.strip_prefix(&self.run.workspace).unwrap_or(Path::new(""));
            summary.warnings.extend(
                mirror
                    .warnings
                    .iter()
                    .map(|text| format!("in the sandbox's {}, {text}", path.join(".git").display())),
            );
            match path.to_string_lossy() {
                path if path.is_empty() => summary.repository = Some(work),
                path => drop(summary.submodules.insert(path.into_owned(), work)),
            }
        }
        Ok(summary)
    }

    /// Brings both sides up to date, and waits for remotes to confirm pushes.
    pub fn sync(&mut self) -> Result<Summary> {
        self.sync_patiently(Mode::Asked)
    }

    /// The full names of the branches that a push may move, as of the last sync. `creating` are those that
    /// the remote lacks. A push does not say which repository it is from, so a submodule's do not count.
    pub fn pushable(&mut self, creating: &[String]) -> Result<Vec<String>> {
        self.mirrors.first_mut().map_or(Ok(Vec::new()), |mirror| mirror.pushable(creating))
    }

    /// The last sync. Nothing may be running in the container. After an error, [`recover`] tries again.
    pub fn finish(&mut self) -> Result<Summary> {
        let inspected = self.run.inspect(&self.store, &mut self.surveyor);
        let summary = self.sync_patiently(Mode::Last)?;
        inspected?;
        if self.run.summary.warnings.is_empty() {
            self.mirrors.iter_mut().try_for_each(Mirror::open_gitlinks)?;
        }
        if summary.works().all(|work| work.unsynced.is_empty()) {
            (self.run.summary, self.run.finished) = (summary.clone(), true);
            files::save(&run_file(&self.store), &self.run)?;
            let spent = self.run.units.iter().flat_map(|unit| [pin::spent(unit), unit.quarantine()]);
            spent.into_iter().try_for_each(|path| files::remove(&path))?;
            // It comes last, so that it takes no space that the work needs.
            self.surveyor.save(&survey_file(&self.store));
        }
        Ok(summary)
    }
}

/// Finishes the last run in `store`, if its process did not. The container must not be running.
/// Returns that run's summary, and whether it was finished only now.
pub fn recover(store: &Path) -> Result<Option<(Summary, bool)>> {
    let Some(mut run) = files::load::<Run>(&run_file(store))? else { return Ok(None) };
    if run.finished {
        return Ok(Some((run.summary, false)));
    }
    // This must not wait on a repository that is gone, nor keep commits waiting on a full disk.
    let mut surveyor = Surveyor::load(&survey_file(store));
    let _ = run.inspect(store, &mut surveyor);
    let resume = |unit: &Unit| Mirror::resume(unit.clone(), store.to_owned());
    let mirrors = run.units.iter().map(resume).collect::<Result<_>>()?;
    Ok(Some((Isolation { store: store.to_owned(), run, surveyor, mirrors }.finish()?, true)))
}

/// Fails if deleting `store` would lose work.
pub fn check_disposable(store: &Path) -> Result<()> {
    let unsynced = |what| Err(GitError::Unsynced { what, store: store.to_owned() });
    for folder in files::children(store).filter(|folder| folder.is_dir()) {
        let ledger: Option<Ledger> = files::load(&folder.join("ledger.json"))?;
        if let Some((name, (_, why))) = ledger.and_then(|mut ledger| ledger.unsynced.pop_first()) {
            return unsynced(format!("{name} ({why})"));
        }
    }
    match files::load::<Run>(&run_file(store))? {
        Some(Run { finished: false, .. }) => unsynced("its last sync did not finish".into()),
        _ => Ok(()),
    }
}
