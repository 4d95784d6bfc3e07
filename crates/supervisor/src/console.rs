//! Holds a detached command's terminal, and shares it among viewers.
//!
//! Towards a viewer it plays the guest's part, so `attach` is `run` with another counterpart.

mod recorder;
mod screen;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{
    Channel, Control, Event, Job, NotStarted, Signal, Size, Stdio, Stream, ToGuest,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, mpsc, watch};

pub(crate) use self::recorder::Recorder;
use self::screen::Screen;
use crate::journal::Journal;
use crate::off_loop::off_loop;
use crate::state::Attention;

/// Undoes what a full-screen program had no time to: the alternate screen, mouse and focus reports,
/// bracketed paste, extended keys, a hidden cursor and colours.
pub(crate) const RESET: &[u8] = b"\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l\x1b[<u\x1b[>4m\x1b[?25h\x1b[0m";
/// Ctrl-\, as a plain terminal sends it and in the two extended encodings.
const DETACH_KEYS: [&[u8]; 3] = [b"\x1c", b"\x1b[92;5u", b"\x1b[27;5;92~"];
const CHUNK: usize = 16 << 10;

pub(crate) struct Console {
    /// The command chooses how long drawing takes, so that is done off the event loop.
    screen: Arc<tokio::sync::Mutex<Screen>>,
    recorder: Arc<Mutex<Recorder>>,
    journal: Journal,
    output: broadcast::Sender<Vec<u8>>,
    input: mpsc::Sender<Vec<u8>>,
    controls: mpsc::Sender<Control>,
    next_viewer: AtomicU64,
    /// Each viewer's exit status, once it is to leave.
    viewers: Mutex<HashMap<u64, watch::Sender<Option<u8>>>>,
    ended: watch::Sender<Option<u8>>,
}

/// The command's streams.
pub(crate) struct Command {
    events: Stream,
    stdin: Stream,
    stdout: Stream,
    input: mpsc::Receiver<Vec<u8>>,
    controls: mpsc::Receiver<Control>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Console {
    pub(crate) async fn start(
        channel: &Channel,
        job: Job,
        logs: [PathBuf; 2],
        journal: Journal,
    ) -> io::Result<Result<(Self, Command), NotStarted>> {
        let size = job
            .terminal
            .map(|terminal| terminal.size)
            .unwrap_or_default();
        let recorder = off_loop(move || Recorder::start(logs, size)).await;
        let mut events = channel.open(&ToGuest::Start(job)).await?;
        let started = message::receive(&mut events, Author::Sandbox);
        let process = match crate::control::from_guest("start the command", started).await? {
            Event::Started { process } => process,
            Event::NotStarted(why) => return Ok(Err(why)),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        let stdin = channel
            .open(&ToGuest::Stdio {
                process,
                which: Stdio::In,
            })
            .await?;
        let stdout = channel
            .open(&ToGuest::Stdio {
                process,
                which: Stdio::Out,
            })
            .await?;
        let ((to_input, input), (to_controls, controls)) = (mpsc::channel(16), mpsc::channel(16));
        let console = Self {
            screen: Arc::new(Screen::new(size).into()),
            recorder: Arc::new(recorder.into()),
            journal,
            output: broadcast::Sender::new(64),
            input: to_input,
            controls: to_controls,
            next_viewer: AtomicU64::new(0),
            viewers: Mutex::default(),
            ended: watch::Sender::default(),
        };
        Ok(Ok((
            console,
            Command {
                events,
                stdin,
                stdout,
                input,
                controls,
            },
        )))
    }

    /// Returns the command's exit status, unless the sandbox ended first.
    pub(crate) async fn drive(&self, command: Command) -> Option<u8> {
        let Command {
            events,
            mut stdin,
            stdout,
            mut input,
            mut controls,
        } = command;
        let (events, mut orders) = tokio::io::split(events);
        let typing = async {
            while let Some(bytes) = input.recv().await {
                stdin.write_all(&bytes).await.or_log("pass keys on");
            }
        };
        let steering = async {
            while let Some(control) = controls.recv().await {
                message::send(&mut orders, &control)
                    .await
                    .or_log("steer the detached command");
            }
        };
        let status = tokio::select! {
            (_, status) = async { tokio::join!(self.record(stdout), self.exit_status(events)) } => status,
            _ = async { tokio::join!(typing, steering) } => None,
        };
        self.ended.send_replace(Some(status.unwrap_or(u8::MAX)));
        status
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended.borrow().is_some()
    }

    pub(crate) fn is_watched(&self) -> bool {
        !lock(&self.viewers).is_empty()
    }

    /// The screen's text, and whether the command tells a paste from keys.
    pub(crate) async fn picture(&self) -> (String, bool) {
        self.screen.lock().await.picture()
    }

    pub(crate) async fn paste(&self, text: &str) {
        let keys = match self.picture().await {
            (_, true) => format!("\x1b[200~{text}\x1b[201~"),
            (_, false) => text.to_owned(),
        };
        self.input.send(keys.into()).await.or_log("type a text");
    }

    pub(crate) async fn press_enter(&self) {
        self.input.send(b"\r".into()).await.or_log("press Enter");
    }

    async fn record(&self, mut stdout: Stream) {
        let mut buffer = vec![0; CHUNK];
        while let Ok(count @ 1..) = stdout.read(&mut buffer).await {
            let (mut screen, bytes) = (
                self.screen.clone().lock_owned().await,
                buffer[..count].to_vec(),
            );
            // It stays locked, so that a new viewer gets these bytes either drawn or sent.
            let recorder = self.recorder.clone();
            let work = move || (lock(&recorder).add(&bytes), screen.feed(&bytes), screen);
            let (recorded, replies, _screen) = off_loop(work).await;
            if let Err(error) = recorded {
                self.journal.notice(format!(
                    "the log of the command's output has a gap: {error}"
                ));
            }
            // With a viewer, its own terminal answers.
            if self.output.send(buffer[..count].to_vec()).is_err() && !replies.is_empty() {
                self.input
                    .try_send(replies)
                    .or_log("answer for the terminal");
            }
        }
    }

    async fn exit_status(&self, mut events: impl tokio::io::AsyncRead + Unpin) -> Option<u8> {
        loop {
            match message::receive(&mut events, Author::Sandbox).await.ok()? {
                Event::Exited { status } => return Some(status),
                // No shell is there to resume it.
                Event::Suspended => self
                    .controls
                    .send(Control::Signal(Signal::Continue))
                    .await
                    .ok()?,
                Event::OutOfMemory => {
                    self.journal.raise(Attention::out_of_memory());
                    self.journal.notice(Attention::out_of_memory().detail);
                }
                _ => {}
            }
        }
    }

    pub(crate) async fn serve(&self, purpose: ToGuest, viewer: UnixStream) -> io::Result<()> {
        let leaving = |id| {
            lock(&self.viewers)
                .get(&id)
                .cloned()
                .ok_or(io::ErrorKind::NotFound)
        };
        match purpose {
            ToGuest::Start(job) => {
                self.admit(job.terminal.map(|terminal| terminal.size), viewer)
                    .await
            }
            ToGuest::Stdio {
                process,
                which: Stdio::Out,
            } => self.show(viewer, leaving(process)?).await,
            ToGuest::Stdio {
                process,
                which: Stdio::In,
            } => self.take_keys(viewer, leaving(process)?).await,
            _ => Ok(()),
        }
    }

    /// Resolves when this viewer is to leave.
    async fn departure(&self, leaving: &watch::Sender<Option<u8>>) -> Option<u8> {
        let (mut detached, mut ended) = (leaving.subscribe(), self.ended.subscribe());
        tokio::select! {
            status = detached.wait_for(Option::is_some) => *status.ok()?,
            status = ended.wait_for(Option::is_some) => *status.ok()?,
        }
    }

    async fn admit(&self, size: Option<Size>, mut viewer: UnixStream) -> io::Result<()> {
        let (id, leaving) = (
            self.next_viewer.fetch_add(1, Ordering::Relaxed),
            watch::Sender::default(),
        );
        lock(&self.viewers).insert(id, leaving.clone());
        let (mut orders, mut events) = viewer.split();
        let obeying = async {
            let mut order = size.map(Control::Resize);
            loop {
                // A viewer's signals are not for the command.
                if let Some(Control::Resize(size)) = order {
                    self.screen.lock().await.resize(size);
                    lock(&self.recorder).resize(size);
                    self.controls
                        .send(Control::Resize(size))
                        .await
                        .or_log("resize the terminal");
                }
                let Ok(next) = message::receive(&mut orders, Author::Host).await else {
                    break;
                };
                order = Some(next);
            }
            leaving.send_replace(Some(0));
        };
        let telling = async {
            message::send(&mut events, &Event::Started { process: id }).await?;
            let status = self.departure(&leaving).await.unwrap_or_default();
            message::send(&mut events, &Event::Exited { status }).await
        };
        let ((), told) = tokio::join!(obeying, telling);
        lock(&self.viewers).remove(&id);
        told
    }

    async fn show(
        &self,
        mut viewer: UnixStream,
        leaving: watch::Sender<Option<u8>>,
    ) -> io::Result<()> {
        let fresh = async || {
            let screen = self.screen.lock().await;
            (self.output.subscribe(), screen.redraw())
        };
        let (mut output, mut bytes) = fresh().await;
        loop {
            viewer.write_all(&bytes).await?;
            let next = tokio::select! {
                biased;
                next = output.recv() => next,
                _ = self.departure(&leaving) => Err(RecvError::Closed),
            };
            match next {
                Ok(next) if leaving.borrow().is_none() => bytes = next,
                // A slow viewer skips ahead, and never holds up the command.
                Err(RecvError::Lagged(_)) => (output, bytes) = fresh().await,
                _ => break,
            }
        }
        let farewell = [self.screen.lock().await.leave(), RESET].concat();
        viewer.write_all(&farewell).await
    }

    async fn take_keys(
        &self,
        mut viewer: UnixStream,
        leaving: watch::Sender<Option<u8>>,
    ) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK];
        while let count @ 1.. = viewer.read(&mut buffer).await? {
            if DETACH_KEYS.contains(&&buffer[..count]) {
                leaving.send_replace(Some(0));
                break;
            }
            self.input
                .send(buffer[..count].to_vec())
                .await
                .map_err(io::Error::other)?;
        }
        Ok(())
    }
}
