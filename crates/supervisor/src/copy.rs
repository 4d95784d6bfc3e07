//! Keeps a copied workspace in step during a run: git at once, and the rest when it matters.

mod away;

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cofferdam_copy::{Carrier, Dial, Layout, Scope};
use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_git::{Author, Original};
use cofferdam_wire::{Channel, ToGuest};
use tokio::runtime::Handle;

pub(crate) use self::away::Away;
use crate::journal::Journal;
use crate::off_loop::off_loop;
use crate::state::{Attention, Concern};

/// A command with no hooks has no checkpoints, and a pod can be lost at any time.
const SWEEP: Duration = Duration::from_secs(15);
const RELAY_POLL: Duration = Duration::from_millis(50);
/// With shorter pauses, rounds count as one run of work.
const BREATH: Duration = Duration::from_millis(20);
const AFTER_FAULT: Duration = Duration::from_millis(500);
/// How long the sentry may take to see a file that has come back.
const RECENT: Duration = Duration::from_secs(2);
const BUFFER: usize = 64 << 10;
pub(crate) const EVERYTHING: [Scope; 4] =
    [Scope::Git, Scope::Workspace, Scope::Home, Scope::Relays];

#[derive(Clone)]
pub(crate) struct Copy(Arc<Inner>);

struct Inner {
    carrier: Mutex<Carrier>,
    journal: Journal,
    wake: SyncSender<()>,
    /// Git has changed on one side, so the files probably have.
    is_behind: AtomicBool,
    ended: AtomicBool,
    /// When a file of the workspace last came back, or that one is coming.
    wrote: Mutex<Option<Instant>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Must be called on the event loop, and its result off it.
fn dial(channel: &Channel) -> Dial {
    let (event_loop, channel) = (Handle::current(), channel.clone());
    Box::new(move || {
        let ((ours, theirs), channel) = (UnixStream::pair()?, channel.clone());
        theirs.set_nonblocking(true)?;
        event_loop.spawn(async move {
            let mut near = tokio::net::UnixStream::from_std(theirs)?;
            let mut far = channel.open(&ToGuest::Copy).await?;
            far.widen();
            tokio::io::copy_bidirectional_with_sizes(&mut near, &mut far, BUFFER, BUFFER).await
        });
        Ok(ours)
    })
}

/// Sends a service its binds, once. `folder` is for what is remembered of that.
pub(crate) async fn give_service(
    layout: Layout,
    folder: PathBuf,
    channel: &Channel,
) -> io::Result<()> {
    let dial = dial(channel);
    off_loop(move || Carrier::new(&layout, &folder, String::new(), dial)?.give()).await
}

impl Copy {
    /// Fills the sandbox. The receiver is for [`Self::follow`].
    pub(crate) async fn give(
        away: &Away,
        channel: &Channel,
        journal: &Journal,
    ) -> io::Result<(Self, Receiver<()>)> {
        let (away, dial) = (away.clone(), dial(channel));
        let carrier = off_loop(move || {
            let mut carrier = away.carrier(dial)?;
            carrier.give().map(|()| carrier)
        });
        let (wake, woken) = mpsc::sync_channel(1);
        let copy = Self(Arc::new(Inner {
            carrier: carrier.await?.into(),
            journal: journal.clone(),
            wake,
            is_behind: false.into(),
            ended: false.into(),
            wrote: None.into(),
        }));
        copy.with(|_| Ok(()))?;
        Ok((copy, woken))
    }

    fn has_ended(&self) -> bool {
        self.0.ended.load(Ordering::SeqCst)
    }

    /// After this, nothing crosses but by [`Self::finish`].
    pub(crate) fn end(&self) {
        self.0.ended.store(true, Ordering::SeqCst);
        self.stir();
    }

    fn with<T: Default>(&self, work: impl FnOnce(&mut Carrier) -> io::Result<T>) -> io::Result<T> {
        let mut carrier = lock(&self.0.carrier);
        if self.has_ended() {
            return Ok(T::default());
        }
        let outcome = work(&mut carrier);
        for text in carrier.take_notices() {
            self.0.journal.notice(text);
        }
        outcome
    }

    /// Both ways. `sync_git` tells the host which files git tracks by now.
    pub(crate) fn exchange(&self, scopes: &[Scope], sync_git: &dyn Fn()) -> io::Result<()> {
        let mut outcome = Ok(());
        for &scope in scopes {
            if scope == Scope::Workspace {
                self.0.is_behind.store(false, Ordering::SeqCst);
                sync_git();
            }
            let exchanged = self.with(|carrier| {
                let is_workspace = scope == Scope::Workspace;
                let earlier =
                    is_workspace.then(|| lock(&self.0.wrote).replace(Instant::now() + SWEEP));
                let pulled = carrier.pull(scope);
                let has_changed = !matches!(pulled, Ok(false));
                if let Some(earlier) = earlier {
                    *lock(&self.0.wrote) = has_changed.then(Instant::now).or(earlier);
                } else if scope == Scope::Git && has_changed {
                    self.0.is_behind.store(true, Ordering::SeqCst);
                }
                pulled.and(carrier.push(scope))
            });
            outcome = outcome.and(exchanged);
        }
        outcome
    }

    /// Sends in what a client has just put in the home.
    pub(crate) async fn push_home(&self) {
        let copy = self.clone();
        let pushed = off_loop(move || copy.with(|it| it.push(Scope::Home)));
        pushed.await.or_log("copy the home in");
    }

    /// Who has made the change that was just seen in the host's workspace.
    pub(crate) fn author(&self) -> Author {
        match lock(&self.0.wrote).is_some_and(|at| at.elapsed() < RECENT) {
            true => Author::Sandbox,
            false => Author::Host,
        }
    }

    /// Goes on by itself until the end.
    pub(crate) fn follow(
        &self,
        woken: Receiver<()>,
        has_relays: bool,
        sync_git: impl Fn() + Send + 'static,
    ) {
        let copy = self.clone();
        log::spawn(move || {
            while !copy.has_ended() {
                // A command may have killed the sandbox's end.
                let watch = lock(&copy.0.carrier)
                    .watch()
                    .or_log("watch the sandbox's git");
                for mut watch in watch.into_iter() {
                    while watch.changed().is_ok() {
                        copy.stir();
                        std::thread::sleep(Duration::from_millis(5));
                    }
                }
                std::thread::sleep(AFTER_FAULT);
            }
        });
        let copy = self.clone();
        log::spawn(move || copy.keep_up(&woken, has_relays, &sync_git));
    }

    fn keep_up(&self, woken: &Receiver<()>, has_relays: bool, sync_git: &dyn Fn()) {
        let (journal, mut due, mut failures) = (&self.0.journal, Instant::now() + SWEEP, 0);
        let (mut busy_since, mut last_end) = (Instant::now(), Instant::now());
        while !self.has_ended() {
            let left = due.saturating_duration_since(Instant::now());
            let woke = woken.recv_timeout(if has_relays {
                left.min(RELAY_POLL)
            } else {
                left
            });
            let began = Instant::now();
            let outcome = match woke {
                _ if began >= due => {
                    let swept = self.exchange(&EVERYTHING, sync_git);
                    due = Instant::now() + SWEEP.max(began.elapsed() * 10);
                    swept
                }
                Err(RecvTimeoutError::Timeout) => {
                    self.with(|it| it.push(Scope::Relays))
                        .or_log("relay files in");
                    continue;
                }
                _ => self
                    .exchange(&[Scope::Git, Scope::Relays], sync_git)
                    .and_then(|()| match self.0.is_behind.load(Ordering::SeqCst) {
                        true => self.exchange(&[Scope::Workspace], sync_git),
                        false => Ok(()),
                    }),
            };
            // The sandbox can ask for rounds as often as it likes.
            if began > last_end + BREATH {
                busy_since = began;
            } else if busy_since.elapsed() > SWEEP {
                std::thread::sleep(began.elapsed());
            }
            last_end = Instant::now();
            match outcome {
                Ok(()) if std::mem::take(&mut failures) > 1 => {
                    journal.relieve(|it| it.kind == Concern::Sync);
                }
                Ok(()) => {}
                // One failure has usually only met a cut, or a kill inside.
                Err(error) => {
                    tracing::debug!("cannot copy: {error}");
                    failures += 1;
                    if failures == 2 && !self.has_ended() {
                        let text = format!("the host is not up to date with the sandbox: {error}");
                        journal.raise(Attention::new(Concern::Sync, &text));
                        journal.notice(text);
                    }
                    due = Instant::now() + SWEEP.min(AFTER_FAULT * failures);
                }
            }
        }
    }

    /// Brings all back. The commands must be held.
    pub(crate) fn finish(&self, sync_git: &dyn Fn()) -> io::Result<()> {
        let _step = log::step("copy the workspace back");
        let pull = |scope| {
            let mut carrier = lock(&self.0.carrier);
            let pulled = carrier.pull(scope);
            for text in carrier.take_notices() {
                self.0.journal.notice(text);
            }
            pulled.map(drop)
        };
        self.end();
        pull(Scope::Git)?;
        sync_git();
        *lock(&self.0.wrote) = Some(Instant::now() + SWEEP);
        EVERYTHING[1..]
            .iter()
            .copied()
            .map(pull)
            .fold(Ok(()), Result::and)
    }
}

impl Original for Copy {
    fn write_through(
        &self,
        git_dir: &Path,
        file: &Path,
        write: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        let written = self.with(|it| it.write_through(git_dir, file, write).map(Some));
        if !file.starts_with("refs") {
            self.0.is_behind.store(true, Ordering::SeqCst);
        }
        self.stir();
        written?.ok_or(io::ErrorKind::ResourceBusy.into())
    }

    fn stir(&self) {
        // If it is full, a round is due anyway.
        let _ = self.0.wake.try_send(());
    }
}
