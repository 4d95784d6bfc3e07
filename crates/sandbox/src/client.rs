//! A command's side of a sandbox: it joins the supervisor, runs one job, and leaves.

mod capture;
mod foreground;
mod prepare;
mod pump;
mod terminal;

use std::io::Write;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::thread;

use cofferdam_diagnostic::Failure;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Job, NotStarted, Size, Terminal};

pub use self::capture::Captured;
use self::foreground::{Ended, Foreground, Role};
pub(crate) use self::terminal::RESET;
use crate::control::{self, Call, CutShort, Reply, Report};
use crate::state::{self, SandboxFolder};
use crate::{Folders, Name, Plan, SandboxError, Step, manage};

const KILLED: u8 = 128 + 9;

/// A hold on a running sandbox, which ends when its last session does.
pub struct Session {
    folder: SandboxFolder,
    supervisor: UnixStream,
    role: Role,
}

/// Where a sandbox's supervisor runs.
#[derive(Clone, Copy)]
pub enum Supervision {
    /// In a command that calls [`crate::supervise`]. It finishes its work even if this process is killed.
    Process(fn() -> Command),
    /// In this process, whose signals it leaves alone.
    Thread,
}

pub struct Outcome {
    /// The command's exit status, as a shell gives it.
    pub status: u8,
    pub report: Report,
}

impl Session {
    /// Joins the plan's sandbox, and starts it if need be.
    pub fn open(plan: &Plan, supervision: Supervision) -> Result<Self, Failure> {
        state::make_private_state(&plan.folders)?;
        let folder = SandboxFolder::new(&plan.folders, &plan.name);
        let supervisor = manage::persist(&plan.name, || {
            let (connection, ours) = match control::call(&folder, &Call::Join(Some(Box::new(plan.clone())))) {
                Ok(connection) => (connection, false),
                Err(_) if folder.claim()?.is_none() => return Ok(None),
                Err(_) => (spawn(supervision, plan).map_err(|error| not_started(&error))?, true),
            };
            match control::reply(&connection) {
                Ok(Reply::Joined { .. }) => Ok(Some(connection)),
                Ok(Reply::Failed(failure)) => Err(failure),
                Err(error) if ours => Err(not_started(&error).into()),
                _ => Ok(None),
            }
        })?;
        crate::profile::furnish(&folder.home(), &plan.home_files)?;
        Ok(Self { folder, supervisor, role: Role::Run })
    }

    /// Joins a sandbox that is running.
    pub fn join(folders: &Folders, name: &Name) -> Result<Self, Failure> {
        Self::join_as(Role::Exec, folders, name)
    }

    /// Shows the sandbox's detached command on this terminal, until it ends or the user detaches.
    pub fn attach(folders: &Folders, name: &Name, tell: fn(&str)) -> Result<Outcome, Failure> {
        Self::join_as(Role::Viewer, folders, name)?.run(Job::default(), tell)
    }

    fn join_as(role: Role, folders: &Folders, name: &Name) -> Result<Self, Failure> {
        let folder = SandboxFolder::new(folders, name);
        let supervisor = manage::persist(name, || {
            let answered =
                control::call(&folder, &Call::Join(None)).and_then(|it| Ok((control::reply(&it)?, it)));
            let name = name.clone();
            match answered {
                Ok((Reply::Joined { detached: false }, _)) if role == Role::Viewer => {
                    Err(SandboxError::NotDetached { name }.into())
                }
                Ok((Reply::Joined { .. }, connection)) => Ok(Some(connection)),
                _ if folder.is_claimed() => Ok(None),
                _ if folder.path().exists() => Err(SandboxError::NotRunning { name }.into()),
                _ => Err(SandboxError::Unknown { name }.into()),
            }
        })?;
        Ok(Self { folder, supervisor, role })
    }

    /// Runs those of the steps that are due, with the job's variables and folder.
    pub fn prepare(&self, steps: &[Step], job: &Job, notice: impl Fn(&str)) -> Result<(), SandboxError> {
        prepare::run(&self.folder, steps, job, &notice)
    }

    /// Starts a job that the supervisor then holds, on a terminal of its own.
    pub fn detach(self, mut job: Job) -> Result<(), SandboxError> {
        let size = Some(terminal::size()).filter(|size| size.rows > 0).unwrap_or(Size {
            rows: 24,
            columns: 80,
            ..Size::default()
        });
        job.terminal = Some(Terminal { size, stdin: true, stderr: true });
        job.env.entry("TERM".into()).or_insert_with(|| "xterm-256color".into());
        let started: Result<(), NotStarted> = control::call(&self.folder, &Call::Detach(job.clone()))
            .and_then(|connection| message::receive_blocking(&connection, Author::Host))
            .map_err(|error| not_started(&error))?;
        started.map_err(|why| foreground::refusal(&job, why))
    }

    /// Runs a job with no input, and then leaves the sandbox. Also returns the sandbox's notices.
    pub fn capture(self, job: Job) -> Result<(Captured, Vec<String>), Failure> {
        let captured = capture::run(&self.folder, job);
        captured.iter().for_each(|captured| drop((&self.supervisor).write_all(&[captured.status])));
        let _ = self.supervisor.shutdown(Shutdown::Write);
        match listen(&self.supervisor, true, |_| {}) {
            (_, Some(Reply::Failed(failure))) => Err(failure),
            (mut notices, Some(Reply::Done(report))) => {
                notices.extend(report.urgent.then_some(report.text));
                Ok((captured?, notices))
            }
            _ => Err(SandboxError::Lost { why: "its supervisor died".into() }.into()),
        }
    }

    /// Runs a job on this process's stdio and terminal, with its signals, and then leaves the sandbox.
    /// `tell` shows a notice. It is not called while the job has the terminal.
    pub fn run(self, job: Job, tell: fn(&str)) -> Result<Outcome, Failure> {
        let foreground = Foreground::new(self.role)?;
        let (replies, interactive) =
            (self.supervisor.try_clone().map_err(SandboxError::from)?, foreground.interactive());
        let listener = thread::spawn(move || listen(&replies, interactive, tell));
        let ended = foreground.run(&self.folder, job, tell);

        if let (Role::Run, Ok(Ended::Exited(status) | Ended::Signalled(status))) = (self.role, &ended) {
            let _ = (&self.supervisor).write_all(&[*status]);
        }
        let _ = self.supervisor.shutdown(Shutdown::Write);
        let (held_back, last) = listener.join().unwrap_or_default();
        held_back.iter().for_each(|text| tell(text));
        let lost = |why| Failure::from(SandboxError::Lost { why });
        let (ended, mut report) = match (ended?, last) {
            (_, Some(Reply::Failed(failure))) => return Err(failure),
            (ended, Some(Reply::Done(report))) => (ended, *report),
            // Whoever signalled us has probably signalled the supervisor too.
            (ended @ Ended::Signalled(_), _) => (ended, Report::default()),
            _ => return Err(lost("its supervisor died".into())),
        };
        let status = match (ended, report.cut_short.take()) {
            (Ended::Exited(status) | Ended::Signalled(status), _) => status,
            (Ended::Cut, Some(CutShort::Killed)) => {
                tell("the sandbox was killed");
                KILLED
            }
            (Ended::Cut, Some(CutShort::Lost(why))) => return Err(lost(why)),
            (Ended::Cut, None) => return Err(lost("the command's stream was closed".into())),
        };
        Ok(Outcome { status, report })
    }
}

/// Writes the last output of a detached command that has ended. `false` if there is none.
pub fn last_output(folders: &Folders, name: &Name) -> bool {
    let Ok(log) = std::fs::File::open(SandboxFolder::new(folders, name).console_log()) else { return false };
    let _ = pump::copy(log, std::io::stdout());
    if terminal::detect().is_some() {
        terminal::reset_screen();
    }
    true
}

fn not_started(error: &std::io::Error) -> SandboxError {
    SandboxError::NotStarted { why: format!("its supervisor failed: {error}") }
}

fn spawn(supervision: Supervision, plan: &Plan) -> std::io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    match supervision {
        Supervision::Process(command) => {
            let mut child =
                command().stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            thread::spawn(move || child.wait());
        }
        Supervision::Thread => drop(thread::spawn(|| crate::supervisor::serve(theirs, &[]))),
    }
    message::send_blocking(&ours, plan)?;
    Ok(ours)
}

/// Returns the notices that had to wait, and the supervisor's last reply.
fn listen(supervisor: &UnixStream, hold_back: bool, tell: fn(&str)) -> (Vec<String>, Option<Reply>) {
    let mut held = Vec::new();
    loop {
        match control::reply(supervisor) {
            Ok(Reply::Notice(text)) if hold_back => held.push(text),
            Ok(Reply::Notice(text)) => tell(&text),
            last => return (held, last.ok()),
        }
    }
}
