//! Makes a command in the sandbox behave as if it were this process: stdio, terminal, signals and
//! status.

use std::cell::Cell;
use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Control, Event, Job, Signal, Terminal};
use rustix::io::Errno;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::Signals;

use super::filter::LastKey;
use super::job::{self, Role, Streams};
use super::paste::Paster;
use super::terminal::{self, Raw};
use super::{Tell, pump};
use crate::error::SandboxError;
use crate::state::{Attention, OWN_FAILURE, SandboxFolder};

/// What a command gets to end by itself after SIGTERM or SIGHUP. All must be over within a second.
const GRACE: Duration = Duration::from_millis(300);
const FORWARDED: [(i32, Signal); 6] = [
    (SIGHUP, Signal::Hangup),
    (SIGINT, Signal::Interrupt),
    (SIGQUIT, Signal::Quit),
    (SIGTERM, Signal::Terminate),
    (SIGUSR1, Signal::User1),
    (SIGUSR2, Signal::User2),
];

#[derive(Clone, Copy)]
pub(super) enum Ended {
    Exited(u8),
    /// We were told to end, and did not wait for the command. This is the status for that signal.
    Signalled(u8),
    /// The sandbox went away under it.
    Cut,
}

impl Ended {
    pub(super) fn status(self) -> Option<u8> {
        match self {
            Self::Exited(status) | Self::Signalled(status) => Some(status),
            Self::Cut => None,
        }
    }
}

enum Happening {
    Event(Event),
    Cut,
    Signal(i32),
    /// With the reason, if some of it was lost.
    OutputEnded(Option<Errno>),
}

pub(super) struct Foreground {
    role: Role,
    out_of_memory: Cell<bool>,
    loss: Cell<Option<Errno>>,
    terminal: Option<Terminal>,
    last_key: LastKey,
    paster: Option<Paster>,
    sender: SyncSender<Happening>,
    happenings: Receiver<Happening>,
    /// Once set, Ctrl-C ends this process again.
    over: Arc<AtomicBool>,
}

impl Foreground {
    pub(super) fn new(role: Role, paster: Option<Paster>) -> Result<Self, SandboxError> {
        let (sender, happenings) = mpsc::sync_channel(16);
        let over = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register_conditional_default(SIGINT, over.clone())
            .map_err(SandboxError::Terminal)?;
        let numbers = FORWARDED
            .iter()
            .map(|(number, _)| number)
            .chain([&SIGWINCH]);
        let mut signals = Signals::new(numbers).map_err(SandboxError::Terminal)?;
        let signalled = sender.clone();
        thread::spawn(move || {
            for number in signals.forever() {
                // After the job's end nobody listens, and the signal is still not to kill us.
                let _ = signalled.send(Happening::Signal(number));
            }
        });
        Ok(Self {
            role,
            out_of_memory: Cell::new(false),
            loss: Cell::new(None),
            terminal: terminal::detect(),
            last_key: LastKey::default(),
            paster,
            sender,
            happenings,
            over,
        })
    }

    pub(super) fn interactive(&self) -> bool {
        self.terminal.is_some_and(|terminal| terminal.stdin)
    }

    /// `tell` is called once the terminal is restored.
    pub(super) fn run(
        self,
        folder: &SandboxFolder,
        job: Job,
        tell: Tell<'_>,
    ) -> Result<Ended, SandboxError> {
        let mut raw = if self.interactive() {
            Some(Raw::enter().map_err(SandboxError::Terminal)?)
        } else {
            None
        };
        let ended = match self.start(
            folder,
            &Job {
                terminal: self.terminal,
                ..job
            },
        ) {
            Ok(Ok(process)) => Ok(self.follow(&process, &mut raw)),
            Ok(Err(refusal)) => Err(refusal),
            Err(_) => Ok(Ended::Cut),
        };
        if raw.is_some()
            && matches!(
                ended,
                Ok(Ended::Signalled(_) | Ended::Cut | Ended::Exited(129 | 137 | 143))
            )
        {
            terminal::reset_screen();
        }
        drop(raw);
        if self.out_of_memory.get() {
            tell(&Attention::out_of_memory().detail);
        }
        self.over.store(true, Ordering::Relaxed);
        match self.loss.get() {
            Some(error) => {
                tell(&format!("some of the command's output is lost: {error}"));
                Ok(Ended::Exited(OWN_FAILURE))
            }
            None => ended,
        }
    }

    /// Starts the command, and the threads that carry its streams and events.
    fn start(
        &self,
        folder: &SandboxFolder,
        job: &Job,
    ) -> io::Result<Result<Process, SandboxError>> {
        let Streams {
            events,
            stdin,
            stdout,
            stderr,
        } = match job::start(folder, self.role, job)? {
            Ok(streams) => streams,
            Err(refusal) => return Ok(Err(refusal)),
        };
        self.copy_output(stdout, io::stdout());
        self.copy_output(stderr, io::stderr());
        if terminal::may_read() {
            let (last_key, paster) = (self.last_key.clone(), self.paster.clone());
            thread::spawn(move || pump::input(io::stdin(), stdin, last_key, paster.as_ref()));
        }

        let (controls, sender) = (events.try_clone()?, self.sender.clone());
        thread::spawn(move || {
            while let Ok(event) = message::receive_blocking(&events, Author::Sandbox) {
                sender.send(Happening::Event(event))?;
            }
            sender.send(Happening::Cut)
        });
        Ok(Ok(Process(controls)))
    }

    /// If our own output closes, so does the stream, and the command gets SIGPIPE.
    fn copy_output(&self, stream: UnixStream, to: impl AsFd + Send + 'static) {
        let (sender, last_key) = (self.sender.clone(), self.last_key.clone());
        let is_terminal = rustix::termios::isatty(&to);
        thread::spawn(move || {
            let failed = pump::output(stream, to, last_key).err();
            // A reader or a terminal that has gone wants no more, and the sandbox's end is told elsewhere.
            let is_loss = |error: &Errno| {
                !([Errno::PIPE, Errno::CONNRESET].contains(error)
                    || (is_terminal && *error == Errno::IO))
            };
            sender.send(Happening::OutputEnded(failed.filter(is_loss)))
        });
    }

    /// Waits for the command's end and the last of its output.
    fn follow(&self, process: &Process, raw: &mut Option<Raw>) -> Ended {
        let (mut ended, mut open_outputs) = (None, 2);
        let mut dismissal: Option<(Instant, Ended)> = None;
        loop {
            if let (Some(ended), 0) = (ended, open_outputs) {
                return ended;
            }
            let next = match dismissal {
                Some((since, _)) => GRACE
                    .checked_sub(since.elapsed())
                    .and_then(|left| self.happenings.recv_timeout(left).ok()),
                None => self.happenings.recv().ok(),
            };
            let dismissed = dismissal.map_or(Ended::Cut, |(_, signalled)| signalled);
            match next {
                None => return ended.unwrap_or(dismissed),
                Some(Happening::OutputEnded(loss)) => {
                    self.loss.set(self.loss.get().or(loss));
                    open_outputs -= 1;
                }
                Some(Happening::Cut) => ended = ended.or(Some(dismissed)),
                Some(Happening::Event(Event::Exited { status })) => {
                    ended = Some(Ended::Exited(status))
                }
                Some(Happening::Event(Event::Suspended)) if raw.is_some() => suspend(process, raw),
                Some(Happening::Event(Event::OutOfMemory)) => self.out_of_memory.set(true),
                Some(Happening::Event(_)) => {}
                Some(Happening::Signal(SIGWINCH)) => {
                    process.send(Control::Resize(terminal::size()))
                }
                Some(Happening::Signal(number)) => {
                    if let Some((_, signal)) = FORWARDED.iter().find(|(known, _)| *known == number)
                    {
                        process.send(Control::Signal(*signal));
                    }
                    let unheard = ended.is_some() || self.role == Role::Viewer;
                    if matches!(number, SIGTERM | SIGHUP) || (number == SIGINT && unheard) {
                        let status = u8::try_from(128 + number).unwrap_or(u8::MAX);
                        dismissal.get_or_insert((Instant::now(), Ended::Signalled(status)));
                    }
                }
            }
        }
    }
}

/// Stops our own job as the command was stopped, and resumes both when the shell says so.
fn suspend(process: &Process, raw: &mut Option<Raw>) {
    // Lets the command's last output, which restores the screen, get ahead of the shell's prompt.
    thread::sleep(Duration::from_millis(50));
    *raw = None;
    rustix::process::kill_current_process_group(rustix::process::Signal::TSTP).or_log("suspend");
    *raw = Raw::enter().or_log("take the terminal back");
    process.send(Control::Resize(terminal::size()));
    process.send(Control::Signal(Signal::Continue));
}

/// Dropping it kills the command, if that still runs.
struct Process(UnixStream);

impl Process {
    fn send(&self, control: Control) {
        message::send_blocking(&self.0, &control).or_log("steer the command");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It fails only if the other end has closed already.
        let _ = self.0.shutdown(Shutdown::Both);
    }
}
