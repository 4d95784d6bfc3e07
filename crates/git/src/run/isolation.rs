//! One run of a sandbox on a workspace, from the set-up of its private git dirs to its last sync.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_spec::{Content, Mount};
use cofferdam_store::{Confined, files};

use super::post::Post;
use super::record::Record;
use crate::checkpoint::{Checkpoints, Moment};
use crate::disk;
use crate::error::{GitError, Result};
use crate::inspect::held::{self, Versions};
use crate::inspect::links;
use crate::inspect::survey::Surveyor;
use crate::objects::pin;
use crate::repo::config::Config;
use crate::repo::signer::Signer;
use crate::setup::layout::{self, IsolationPlan, Layout};
use crate::setup::{clones, git_dir, hints};
use crate::state::checkout::Checkout;
use crate::state::journal::Journal;
use crate::summary::Summary;
use crate::sync::mirror::Mirror;
use crate::sync::pushes::Question;
use crate::sync::repair;
use crate::sync::round::Mode;

/// How long a start, or a sync that was asked for, waits for another git's lock.
const PATIENCE: Duration = Duration::from_secs(3);
/// A sync that fails this often in a row has not just lost a race, or a git.
const ATTEMPTS: u32 = 3;
const SURVEY_FILE: &str = "folders.json";

/// Every mount has its source, so the container can start. No command may run in it before
/// [`Self::start`].
pub struct Prepared {
    store: PathBuf,
    record: Record,
    /// For each of the record's checkouts.
    begun: Vec<(Config, Journal)>,
    copies: Vec<(PathBuf, PathBuf, Versions)>,
    post: Post,
    checkpoints: Checkpoints,
    signers: Vec<Signer>,
    notices: Vec<String>,
}

pub struct Isolation {
    store: PathBuf,
    record: Record,
    surveyor: Surveyor,
    mirrors: Vec<Mirror>,
    /// Until a sentry has taken it.
    pub(super) post: Option<Post>,
    /// With the paths that are hidden. A recovery takes none.
    pub(super) checkpoints: Option<(Checkpoints, Vec<PathBuf>)>,
}

impl IsolationPlan<'_> {
    /// Recovers the last run, and sets up for the next. The sandbox's container must not be
    /// running.
    pub fn prepare(&self) -> Result<(Prepared, Vec<Mount>)> {
        let _step = log::step("prepare the private git dir");
        let recovered = match recover_one(self.store) {
            Err(GitError::Unplaced { .. }) => {
                let checkouts = self.layout()?.checkouts;
                for (checkout, _) in checkouts.iter().filter(|(it, _)| it.folder.exists()) {
                    checkout.save()?;
                }
                recover_one(self.store)
            }
            recovered => recovered,
        };
        let recovered = recovered?.filter(|(summary, fresh)| *fresh && summary.needs_attention());
        let Layout {
            checkouts,
            mounts,
            copies,
            guarded,
            credentials,
            mut notices,
        } = self.layout()?;
        notices.extend(recovered.map(|(summary, _)| summary.to_string()));
        fs_err::create_dir_all(self.store)?;
        files::remove(&self.empty_file())?;
        Confined::open(self.store)?.put("empty", b"", 0o444)?;
        notices.extend(hints::hidden(self.store, self.workspace, &credentials));
        let mut record = Record {
            workspace: self.workspace.to_owned(),
            ..Record::default()
        };
        let (mut begun, mut signers) = (Vec::new(), Vec::new());
        for (checkout, config) in checkouts {
            let mut journal = Journal::open(&checkout.folder)?;
            let signer = self
                .signing
                .zip(Signer::of(&checkout.repository.worktree, &config.all));
            let signing = signer.iter().flat_map(|(program, it)| it.settings(program));
            git_dir::renew(&checkout, &config, signing.collect(), &mut journal.ledger)?;
            signers.extend(signer.map(|(_, signer)| signer));
            journal.draft()?;
            record.checkouts.push(checkout);
            begun.push((config.all, journal));
        }
        let mut given = Vec::new();
        for (folder, copy) in copies {
            Confined::open(self.workspace)?
                .make_folder(folder.strip_prefix(self.workspace).unwrap_or(&folder))?;
            let versions = Versions::copy_folder(&folder, &copy)?;
            if let Some(repository) = self.repository {
                hints::lend_husky(repository, &folder, &copy, &mut notices)?;
            }
            given.push((folder, copy, versions));
        }
        git_dir::make_mount_points(&record.checkouts, &mounts, self.workspace)?;
        let masked = mounts
            .iter()
            .filter(|(_, source)| **source == Content::Hide);
        record.masked = masked.map(|(target, _)| target.clone()).collect();
        let repositories = record
            .checkouts
            .iter()
            .map(|it| it.repository.clone())
            .collect();
        let post = Post::new(self.workspace, &record.checkouts, self.hide, guarded)?;
        Ok((
            Prepared {
                checkpoints: Checkpoints::with(self.shared, self.workspace, repositories),
                copies: given,
                signers,
                post,
                store: self.store.to_owned(),
                record,
                begun,
                notices,
            },
            layout::listed(mounts),
        ))
    }
}

impl Prepared {
    /// The checkpoints of the start and of the end take what has just been listed there.
    pub fn share(&mut self, listings: cofferdam_store::Listings) {
        self.checkpoints.listings = listings;
    }

    /// One for each checkout whose user signs.
    pub fn signers(&self) -> &[Signer] {
        &self.signers
    }

    /// Does the work that grows with the repository, and can be done while the container starts.
    /// Also returns what the user is to be told.
    pub fn start(self) -> Result<(Isolation, Vec<String>)> {
        let _step = log::step("fill the private git dir");
        let Self {
            store,
            mut record,
            begun,
            copies,
            post,
            checkpoints,
            mut notices,
            ..
        } = self;
        let mut mirrors = Vec::new();
        for (checkout, (config, journal)) in record.checkouts.iter().zip(begun) {
            mirrors.push(Mirror::start(
                checkout.clone(),
                config,
                journal,
                &mut notices,
            )?);
        }
        let mut surveyor = Surveyor::load(&store.join(SURVEY_FILE));
        let guarded = post.guarded();
        let mut linked = record.take_inventory(&mut surveyor, copies);
        // A mount would end with its file.
        linked.retain(|path| !guarded.contains_key(path));
        notices.extend(hints::unshared(links::unshare(&record.workspace, &linked)?));
        let hidden = Vec::from_iter(
            guarded
                .into_iter()
                .filter_map(|(path, hides)| hides.then_some(path)),
        );
        let head = mirrors.first_mut().and_then(Mirror::host_head);
        notices.extend(hints::unkept(checkpoints.take(
            Moment::Start,
            &hidden,
            head,
        )));
        record.save(&store)?;
        for checkout in &record.checkouts {
            checkout.save()?;
        }
        held::resume_settings(&record.workspace).or_log("put held settings in place");
        // No command may run while a gitlink is open.
        for mirror in &mut mirrors {
            patiently(|| mirror.close_gitlinks())?;
            mirror.refuse_if_locked(
                "this lock keeps a submodule's folder from being guarded",
                "let that git command end, or delete the lock if none is running; then run again",
            )?;
        }
        Ok((
            Isolation {
                store,
                record,
                surveyor,
                mirrors,
                post: Some(post),
                checkpoints: Some((checkpoints, hidden)),
            },
            notices,
        ))
    }
}

/// Repeats an `attempt` that says it met a lock, until it does not or [`PATIENCE`] runs out.
fn patiently(mut attempt: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while attempt()? && began.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(25));
    }
    Ok(())
}

impl Isolation {
    /// From now on, the private git dirs are replicas of those that git inside works on.
    pub fn replicate(&mut self, original: &std::sync::Arc<dyn crate::sides::original::Original>) {
        for mirror in &mut self.mirrors {
            mirror.replicate(original.clone());
        }
    }

    /// One sync that waits for nothing. Returns whether it met a lock, so that another should
    /// follow soon.
    pub fn step(&mut self) -> Result<bool> {
        self.sync_once(Mode::Live)
    }

    fn sync_once(&mut self, mode: Mode) -> Result<bool> {
        let (mut again, mut failure) = (false, None);
        // Submodules come first, so that a gitlink never arrives before its commit.
        for mirror in self.mirrors.iter_mut().rev() {
            match mirror.sync(mode) {
                Ok(unfinished) => again |= unfinished,
                Err(error) => {
                    tracing::debug!("cannot sync: {error}");
                    failure.get_or_insert(error);
                }
            }
        }
        failure.map_or(Ok(again), Err)
    }

    pub(super) fn sync_patiently(&mut self, mode: Mode) -> Result<()> {
        let mut failures = 0;
        patiently(|| {
            loop {
                match self.sync_once(mode) {
                    Err(_) if failures + 1 < ATTEMPTS => failures += 1,
                    outcome => break outcome,
                }
            }
        })?;
        for mirror in &self.mirrors {
            mirror.refuse_if_locked(
                "this lock keeps the sandbox's staged changes off the host; its commits have arrived",
                "let that git command end, or delete the lock if none is running; then run `cofferdam sync`",
            )?;
        }
        Ok(())
    }

    pub(super) fn summary(&mut self) -> Result<Summary> {
        let mut summary = self.record.summary.clone();
        for mirror in &mut self.mirrors {
            mirror.report(&self.record.workspace, &mut summary)?;
        }
        Ok(summary)
    }

    /// Those that have been put to remotes, and whose answers no sync has taken yet.
    pub(super) fn questions(&self) -> Vec<Question> {
        self.mirrors.iter().filter_map(Mirror::question).collect()
    }

    pub(super) fn checkouts(&self) -> &[Checkout] {
        &self.record.checkouts
    }

    /// Takes in the paths that have just been `hidden`, and disarms these nested git dirs.
    pub(super) fn react(&mut self, hidden: &[PathBuf], git_dirs: &[PathBuf]) {
        for path in hidden {
            for mirror in &mut self.mirrors {
                mirror.hide(path);
            }
            self.record
                .masked
                .extend(path.is_dir().then(|| path.clone()));
        }
        if let Some((_, all)) = &mut self.checkpoints {
            all.extend_from_slice(hidden);
        }
        let told = self.record.summary.disarmed.len();
        for git_dir in git_dirs {
            self.record.disarm_in_use(git_dir);
        }
        if !hidden.is_empty() || self.record.summary.disarmed.len() > told {
            self.record
                .save(&self.store)
                .or_log("record a change in the workspace");
        }
    }

    /// Brings both sides up to date, and waits for remotes to confirm pushes.
    pub fn sync(&mut self) -> Result<Summary> {
        Question::wait_for(&self.questions());
        self.sync_patiently(Mode::Asked)?;
        if Question::wait_for(&self.questions()) {
            self.sync_patiently(Mode::Live)?;
        }
        self.summary()
    }

    /// The full names of the branches that a push may move, as of the last sync. `creating` are
    /// those that the remote lacks. A push does not say which repository it is from, so a
    /// submodule's do not count.
    pub fn pushable(&mut self, creating: &[String]) -> Result<Vec<String>> {
        match self.mirrors.first_mut() {
            Some(mirror) => mirror.pushable(creating),
            None => Ok(Vec::new()),
        }
    }

    /// What a push would take from its remote, if anything. `pushed` is a branch's full name, its
    /// commit there, and the new one. Only one of the repositories will have those commits.
    pub fn loss(&mut self, pushed: &[String; 3]) -> Result<Option<String>> {
        let mut first = None;
        for mirror in &mut self.mirrors {
            match mirror.loss(pushed)? {
                Some(why) => first.get_or_insert(why),
                None => return Ok(None),
            };
        }
        Ok(first)
    }

    /// The last sync. Nothing may be running in the container. After an error, a recovery tries
    /// again.
    pub fn finish(&mut self) -> Result<Summary> {
        self.record.inspect(&mut self.surveyor);
        // A second inspection would find nothing left to disarm, and so could not tell of it.
        if self.record.summary.needs_attention() {
            self.record
                .save(&self.store)
                .or_log("record the inspection");
        }
        clones::note_made(&self.store, &self.record.made_inside)
            .or_log("note the clones made inside");
        let outcome = self.sync_last();
        if let Some((checkpoints, hidden)) = self.checkpoints.take() {
            checkpoints
                .take(
                    Moment::Exit,
                    &hidden,
                    self.mirrors.first_mut().and_then(Mirror::host_head),
                )
                .or_log("take the last checkpoint");
        }
        if !self.record.finished {
            self.record
                .save(&self.store)
                .or_log("record the inspection");
        }
        outcome
    }

    fn sync_last(&mut self) -> Result<Summary> {
        let _step = log::step("sync git for the last time");
        self.sync_patiently(Mode::Last)?;
        let summary = self.summary()?;
        if self.record.summary.warnings.is_empty() {
            for mirror in &mut self.mirrors {
                mirror.open_gitlinks()?;
            }
        }
        if summary.shortfall().is_none() {
            (self.record.summary, self.record.finished) = (summary.clone(), true);
            self.record.save(&self.store)?;
            for checkout in &self.record.checkouts {
                pin::clear(checkout)?;
                disk::empty_bare(&checkout.quarantine())?;
            }
            // It comes last, so that it takes no space that the work needs.
            self.surveyor
                .save(&self.store.join(SURVEY_FILE))
                .or_log("remember the workspace's folders");
        }
        Ok(summary)
    }
}

/// As [`super::stores::recover`], without the stores of other repositories.
pub(super) fn recover_one(store: &Path) -> Result<Option<(Summary, bool)>> {
    let Some(mut record) = Record::load_or_rebuild(store)? else {
        return Ok(None);
    };
    if record.finished {
        for checkout in &record.checkouts {
            record.finished &= !repair::is_due(checkout)?;
        }
        if record.finished {
            return Ok(Some((record.summary, false)));
        }
    }
    // This must not wait on a repository that is gone, nor keep commits waiting on a full disk.
    let mut surveyor = Surveyor::load(&store.join(SURVEY_FILE));
    record.inspect(&mut surveyor);
    record.save(store).or_log("record the inspection");
    let mut mirrors = Vec::new();
    for checkout in &record.checkouts {
        mirrors.push(Mirror::resume(checkout.clone(), store)?);
    }
    let mut isolation = Isolation {
        store: store.to_owned(),
        record,
        surveyor,
        mirrors,
        post: None,
        checkpoints: None,
    };
    Ok(Some((isolation.finish()?, true)))
}
