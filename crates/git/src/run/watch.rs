//! Syncs whenever git has changed something on either side.
//!
//! Git replaces files by renaming, so every change shows in a folder's timestamp. Events from the
//! kernel only say when to look.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use cofferdam_diagnostic::log;

use super::events::Events;
use super::isolation::Isolation;
use super::pace::Pace;
use super::sentry::{self, Keeper};
use crate::checkpoint::Moment;
use crate::disk::Stamp;
use crate::error::Result;
use crate::summary::Summary;
use crate::sync::pushes::Question;
use crate::sync::round::Mode;

const POLL: Duration = Duration::from_millis(25);
/// A change that was made in place, or in a folder past [`MAX_FOLDERS`], waits this long at most.
const SWEEP: Duration = Duration::from_secs(3);
/// Timestamps are coarse: a folder may change again within this time, and look the same.
const TICK: Duration = Duration::from_millis(30);
/// It lets one git command's writes fall into one sync.
const GATHER: Duration = Duration::from_millis(3);
const MAX_FOLDERS: usize = 1024;
/// A sync that fails less often than this has usually only lost a race.
const FAILURES_TO_TELL: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    /// The kernel's, where it has them.
    Events,
    /// For a container in a virtual machine, whose writes raise no events here.
    Polling,
}

struct Shared {
    isolation: Mutex<Isolation>,
    pace: Mutex<Pace>,
    /// The last sync has begun.
    ended: AtomicBool,
}

/// The thread ends with the last clone.
#[derive(Clone)]
pub struct Watcher(Arc<Shared>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watcher {
    /// `tell` gets failures that last, and then `None` once a sync succeeds.
    pub fn spawn(
        isolation: Isolation,
        trigger: Trigger,
        tell: impl Fn(Option<String>) + Send + 'static,
    ) -> Self {
        let tops = isolation.checkouts().iter().flat_map(|checkout| {
            let repository = &checkout.repository;
            [checkout.private(), repository.common_dir.clone()]
                .map(|top| (top.join(repository.admin()), top))
        });
        let tops: Vec<(PathBuf, PathBuf)> = tops.collect();
        let pace = Pace::new(Instant::now()).into();
        let shared = Arc::new(Shared {
            isolation: isolation.into(),
            pace,
            ended: false.into(),
        });
        if !tops.is_empty() {
            let shared = Arc::downgrade(&shared);
            log::spawn(move || watch(&shared, &tops, trigger, tell));
        }
        Self(shared)
    }

    /// Syncs go on meanwhile.
    pub fn checkpoint(&self, moment: Moment) -> Result<()> {
        match self
            .live()
            .and_then(|isolation| isolation.checkpoints.clone())
        {
            Some((checkpoints, hidden)) => checkpoints.take(moment, &hidden, None).map(drop),
            None => Ok(()),
        }
    }

    /// Starts to watch the workspace itself.
    pub fn guard(&self, keeper: impl Keeper + 'static) {
        let (post, shared) = (lock(&self.0.isolation).post.take(), Arc::downgrade(&self.0));
        let with = move |work: &mut dyn FnMut(&mut Isolation)| {
            let watcher = shared.upgrade().map(Watcher);
            let isolation = watcher.as_ref().and_then(Self::live);
            isolation
                .map(|mut isolation| work(&mut isolation))
                .is_some()
        };
        if let Some(post) = post {
            log::spawn(move || sentry::watch(post, &keeper, with));
        }
    }

    /// `None` once the last sync has begun.
    fn live(&self) -> Option<MutexGuard<'_, Isolation>> {
        let has_ended = || self.0.ended.load(Ordering::SeqCst);
        if has_ended() {
            return None;
        }
        Some(lock(&self.0.isolation)).filter(|_| !has_ended())
    }

    /// For work that the sandbox can ask for as often as it likes.
    fn paced<T>(&self, work: impl FnOnce(&mut Isolation) -> T) -> Option<T> {
        let rest = lock(&self.0.pace).rest(Instant::now());
        if !rest.is_zero() {
            tracing::debug!("the git sync rests for {rest:.1?}");
            thread::sleep(rest);
        }
        let mut isolation = self.live()?;
        let began = Instant::now();
        let outcome = work(&mut isolation);
        lock(&self.0.pace).charge(began, Instant::now());
        Some(outcome)
    }

    /// As [`Isolation::sync`]. Other syncs go on while it waits for a remote.
    pub fn sync(&self) -> Result<Summary> {
        let questions = || {
            self.live()
                .map(|isolation| isolation.questions())
                .unwrap_or_default()
        };
        Question::wait_for(&questions());
        if let Some(mut isolation) = self.live() {
            isolation.sync_patiently(Mode::Asked)?;
        }
        let asked = Question::wait_for(&questions());
        let Some(mut isolation) = self.live() else {
            return self.finish();
        };
        if asked {
            isolation.sync_patiently(Mode::Live)?;
        }
        isolation.summary()
    }

    /// Brings the sandbox's commits and staged changes to the host, and never waits for a remote. A
    /// push is recorded once its remote has answered. After the end it does nothing.
    pub fn sync_local(&self) -> Result<()> {
        self.paced(|isolation| isolation.sync_patiently(Mode::Live))
            .unwrap_or(Ok(()))
    }

    /// See [`Isolation::pushable`]. One that was made a moment ago is among them.
    pub fn pushable(&self, creating: &[String]) -> Result<Vec<String>> {
        if let Some(outcome) = self.paced(Isolation::step) {
            outcome?;
        }
        lock(&self.0.isolation).pushable(creating)
    }

    /// See [`Isolation::loss`].
    pub fn loss(&self, pushed: &[String; 3]) -> Result<Option<String>> {
        lock(&self.0.isolation).loss(pushed)
    }

    /// See [`Isolation::finish`].
    pub fn finish(&self) -> Result<Summary> {
        self.0.ended.store(true, Ordering::SeqCst);
        lock(&self.0.isolation).finish()
    }
}

fn watch(
    shared: &Weak<Shared>,
    tops: &[(PathBuf, PathBuf)],
    trigger: Trigger,
    tell: impl Fn(Option<String>),
) {
    let events = Events::new().filter(|_| trigger == Trigger::Events);
    let (mut setbacks, mut failures, mut changed) = (0, 0, true);
    // The first sync seldom finds anything, and would compete with the start of the command.
    thread::sleep(TICK);
    loop {
        let folders = folders_of(tops);
        let events = events.as_ref().filter(|events| events.watch(&folders));
        let seen = stamps(&folders);
        let Some(watcher) = shared.upgrade().map(Watcher) else {
            return;
        };
        let synced = watcher.paced(|isolation| (isolation.step(), isolation.questions()));
        let Some((outcome, questions)) = synced else {
            return;
        };
        if outcome.is_ok() && failures >= FAILURES_TO_TELL {
            tell(None);
        }
        failures = if outcome.is_err() { failures + 1 } else { 0 };
        if let (Err(error), FAILURES_TO_TELL) = (&outcome, failures) {
            tell(Some(format!(
                "the host is not up to date with the sandbox's git: {error}"
            )));
        }
        setbacks = if outcome.unwrap_or(true) {
            setbacks + 1
        } else {
            0
        };
        let pause = match setbacks {
            0 if changed && events.is_none() => TICK,
            0 => SWEEP,
            _ => SWEEP.min(GATHER * 2u32.saturating_pow(setbacks)),
        };
        let until = Instant::now() + pause;
        changed = false;
        while !changed && !questions.iter().any(Question::is_answered) {
            let Some(left) = until.checked_duration_since(Instant::now()) else {
                break;
            };
            let left = if questions.is_empty() {
                left
            } else {
                left.min(GATHER)
            };
            changed = match events {
                Some(events) => events.wait(left),
                None => {
                    thread::sleep(left.min(POLL));
                    stamps(&folders) != seen
                }
            };
        }
        thread::sleep(GATHER);
        if let Some(events) = events {
            events.wait(Duration::ZERO);
        }
    }
}

/// The folders in which git keeps HEAD, the index and refs, on both sides.
fn folders_of(tops: &[(PathBuf, PathBuf)]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for (admin, top) in tops {
        folders.extend([
            admin.clone(),
            top.clone(),
            admin.join("reftable"),
            top.join("reftable"),
            top.join("logs/refs"),
        ]);
        let (mut pending, limit) = (
            VecDeque::from([top.join("refs")]),
            folders.len() + MAX_FOLDERS,
        );
        while let Some(folder) = pending.pop_front().filter(|_| folders.len() < limit) {
            if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
                pending.extend(
                    entries
                        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                        .take(limit.saturating_sub(folders.len() + pending.len()))
                        .map(|entry| entry.path()),
                );
                folders.push(folder);
            }
        }
    }
    folders
}

fn stamps(folders: &[PathBuf]) -> Vec<Option<Stamp>> {
    folders
        .iter()
        .map(|folder| folder.symlink_metadata().ok().as_ref().map(Stamp::of))
        .collect()
}
