//! Syncs whenever git has changed something on either side.
//!
//! Git replaces files by renaming, so every change shows in a folder's timestamp. Events from the
//! kernel only say when to look.

mod events;

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use self::events::Events;
use crate::error::Result;
use crate::mirror::Mirror;
use crate::{Isolation, Summary};

const POLL: Duration = Duration::from_millis(25);
/// A change that was made in place, or in a folder past [`MAX_FOLDERS`], waits this long at most.
const SWEEP: Duration = Duration::from_secs(3);
/// Timestamps are coarse: a folder may change again within this time, and look the same.
const TICK: Duration = Duration::from_millis(30);
/// It lets one git command's writes fall into one sync.
const GATHER: Duration = Duration::from_millis(3);
/// A run that lasts this long is made ready for its first commit. A shorter one is spared that work.
const WARM_UP: Duration = Duration::from_millis(250);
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
    isolation: Isolation,
    /// The last sync has begun.
    ended: bool,
}

/// The thread ends with the last clone.
#[derive(Clone)]
pub struct Watcher(Arc<Mutex<Shared>>);

impl Watcher {
    /// `tell` gets failures that last.
    pub fn spawn(isolation: Isolation, trigger: Trigger, tell: impl Fn(String) + Send + 'static) -> Self {
        let tops = isolation.mirrors.iter().flat_map(|mirror| {
            let (unit, admin) = (&mirror.unit, mirror.unit.repository.admin());
            [unit.private(), unit.repository.common_dir.clone()].map(|top| (top.join(admin), top))
        });
        let tops: Vec<(PathBuf, PathBuf)> = tops.collect();
        let shared = Arc::new(Mutex::new(Shared { isolation, ended: false }));
        if !tops.is_empty() {
            let shared = Arc::downgrade(&shared);
            thread::spawn(move || watch(&shared, &tops, trigger, tell));
        }
        Self(shared)
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn sync(&self) -> Result<Summary> {
        let mut shared = self.lock();
        if shared.ended { shared.isolation.finish() } else { shared.isolation.sync() }
    }

    /// See [`Isolation::pushable`]. One that was made a moment ago is among them.
    pub fn pushable(&self, creating: &[String]) -> Result<Vec<String>> {
        let mut shared = self.lock();
        if !shared.ended {
            shared.isolation.step()?;
        }
        shared.isolation.pushable(creating)
    }

    /// See [`Isolation::finish`].
    pub fn finish(&self) -> Result<Summary> {
        let mut shared = self.lock();
        shared.ended = true;
        shared.isolation.finish()
    }
}

fn watch(shared: &Weak<Mutex<Shared>>, tops: &[(PathBuf, PathBuf)], trigger: Trigger, tell: impl Fn(String)) {
    let events = Events::new().filter(|_| trigger == Trigger::Events);
    let (mut setbacks, mut failures, mut changed) = (0, 0, true);
    let began = Instant::now();
    // The first sync seldom finds anything, and would compete with the start of the command.
    thread::sleep(TICK);
    loop {
        let folders = folders_of(tops);
        let events = events.as_ref().filter(|events| events.watch(&folders));
        let seen = stamps(&folders);
        let Some(watcher) = shared.upgrade().map(Watcher) else { return };
        let warm = began.elapsed() >= WARM_UP;
        let (outcome, asking) = {
            let mut shared = watcher.lock();
            if shared.ended {
                return;
            }
            let isolation = &mut shared.isolation;
            let outcome = isolation.step().and_then(|again| {
                if warm {
                    isolation.mirrors.iter_mut().try_for_each(Mirror::list_ahead)?;
                }
                Ok(again)
            });
            (outcome, isolation.mirrors.iter().any(|mirror| mirror.has_answer().is_some()))
        };
        failures = if outcome.is_err() { failures + 1 } else { 0 };
        if let (Err(error), FAILURES_TO_TELL) = (&outcome, failures) {
            tell(format!("the host is not up to date with the sandbox's git: {error}"));
        }
        setbacks = if outcome.unwrap_or(true) { setbacks + 1 } else { 0 };
        let pause = match setbacks {
            0 if changed && events.is_none() => TICK,
            0 if !warm => WARM_UP,
            0 => SWEEP,
            _ => SWEEP.min(GATHER * 2u32.saturating_pow(setbacks)),
        };
        let answered =
            || watcher.lock().isolation.mirrors.iter().any(|mirror| mirror.has_answer() == Some(true));
        let until = Instant::now() + pause;
        changed = false;
        while let Some(left) =
            until.checked_duration_since(Instant::now()).filter(|_| !(changed || asking && answered()))
        {
            let left = if asking { left.min(GATHER) } else { left };
            changed = events.map_or_else(
                || (thread::sleep(left.min(POLL)), stamps(&folders) != seen).1,
                |events| events.wait(left),
            );
        }
        thread::sleep(GATHER);
        events.map(|events| events.wait(Duration::ZERO));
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
        let (mut pending, limit) = (VecDeque::from([top.join("refs")]), folders.len() + MAX_FOLDERS);
        while let Some(folder) = pending.pop_front().filter(|_| folders.len() < limit) {
            if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
                pending.extend(
                    entries
                        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                        .map(|entry| entry.path()),
                );
                folders.push(folder);
            }
        }
    }
    folders
}

fn stamps(folders: &[PathBuf]) -> Vec<Option<(u64, i64, i64)>> {
    let stamp = |folder: &PathBuf| {
        folder.symlink_metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
    };
    folders.iter().map(stamp).collect()
}
