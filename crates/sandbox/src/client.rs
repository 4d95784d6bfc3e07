//! A command's side of a sandbox: it joins the supervisor, runs one job, and leaves.

mod foreground;
mod pump;
mod terminal;

use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::thread;

use cofferdam_diagnostic::Failure;
use cofferdam_wire::{Job, message};

use self::foreground::{Ended, Foreground};
use crate::control::{self, Call, CutShort, Reply, Report};
use crate::state::{self, SandboxFolder};
use crate::{Plan, SandboxError, manage};

const KILLED: u8 = 128 + 9;

/// A hold on a running sandbox, which ends when its last session does.
pub struct Session {
    folder: SandboxFolder,
    supervisor: UnixStream,
}

pub struct Outcome {
    /// The command's exit status, as a shell gives it.
    pub status: u8,
    pub report: Report,
}

impl Session {
    /// Joins the plan's sandbox, and starts it if need be. `supervisor` is a command that calls [`crate::supervise`].
    pub fn open(plan: &Plan, supervisor: impl Fn() -> Command) -> Result<Self, Failure> {
        state::make_private_state(&plan.folders)?;
        let folder = SandboxFolder::new(&plan.folders, &plan.name);
        let supervisor = manage::persist(&plan.name, || {
            let (connection, ours) = match control::call(&folder, &Call::Join(Some(Box::new(plan.clone())))) {
                Ok(connection) => (connection, false),
                Err(_) if folder.claim()?.is_none() => return Ok(None),
                Err(_) => (spawn(supervisor(), plan).map_err(|error| not_started(&error))?, true),
            };
            match control::reply(&connection) {
                Ok(Reply::Joined) => Ok(Some(connection)),
                Ok(Reply::Failed(failure)) => Err(failure),
                Err(error) if ours => Err(not_started(&error).into()),
                _ => Ok(None),
            }
        })?;
        Ok(Self { folder, supervisor })
    }

    /// Runs a job on this process's stdio and terminal, with its signals, and then leaves the sandbox.
    /// `tell` shows a notice. It is not called while the job has the terminal.
    pub fn run(self, job: Job, tell: fn(&str)) -> Result<Outcome, Failure> {
        let foreground = Foreground::new()?;
        let (replies, interactive) =
            (self.supervisor.try_clone().map_err(SandboxError::from)?, foreground.interactive());
        let listener = thread::spawn(move || listen(&replies, interactive, tell));
        let ended = foreground.run(&self.folder, job);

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

fn not_started(error: &std::io::Error) -> SandboxError {
    SandboxError::NotStarted { why: format!("its supervisor failed: {error}") }
}

fn spawn(mut supervisor: Command, plan: &Plan) -> std::io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut child =
        supervisor.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    drop(supervisor);
    thread::spawn(move || child.wait());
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
