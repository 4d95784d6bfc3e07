//! A command's side of a sandbox: it joins the supervisor, runs one job, and leaves.

mod filter;
mod foreground;
mod job;
mod log_tail;
mod paste;
mod pump;
mod steps;
mod terminal;

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_runtime::Connect;
use cofferdam_spec::{Name, Step};
use cofferdam_store::StoreError;
use cofferdam_wire::{Job, Size, Terminal, message};

use self::foreground::{Ended, Foreground};
pub use self::job::Captured;
use self::job::Role;
use self::log_tail::LogTail;
use self::paste::Paster;
use crate::control::{self, Call, CutShort, Leave, Reply, Report};
use crate::error::SandboxError;
use crate::manage::Sandboxes;
use crate::plan::Plan;
use crate::state::{OWN_FAILURE, SandboxFolder};
use crate::supervisor;
use crate::transcript::Transcript;

const KILLED: u8 = 128 + 9;
/// What is shown of a detached command that has ended.
const LAST_LINES: usize = 200;

/// Shows a notice. It is not called while a job has the terminal.
pub type Tell<'a> = &'a (dyn Fn(&str) + Sync);

/// A hold on a running sandbox, which ends when its last session does.
pub struct Session {
    folder: SandboxFolder,
    supervisor: UnixStream,
    role: Role,
    is_founder: bool,
    paste: Option<String>,
    _log: Option<LogTail>,
}

/// Where a sandbox's supervisor runs.
#[derive(Clone, Copy)]
pub enum Supervision {
    /// In a command that calls [`crate::supervise`]. It finishes its work even if this process is
    /// killed.
    Process(fn() -> Command),
    /// In this process, whose signals it leaves alone.
    Thread,
}

#[derive(Debug)]
pub struct Outcome {
    /// The command's exit status, as a shell gives it.
    pub status: u8,
    pub report: Report,
}

/// A detached command that failed at once.
#[derive(Debug)]
pub struct FalseStart {
    pub status: u8,
    pub output: Vec<String>,
}

impl Session {
    /// Whether it started the sandbox, and did not join it.
    pub fn is_founder(&self) -> bool {
        self.is_founder
    }

    /// Joins the plan's sandbox, and starts it if need be.
    pub fn open(
        sandboxes: &Sandboxes,
        plan: &Plan,
        supervision: Supervision,
        tell: Tell<'_>,
    ) -> Result<Self, Failure> {
        let _timed = log::step("start or join the sandbox");
        sandboxes.make_private()?;
        let folder = plan.folder();
        let _log = LogTail::start(folder.log());
        let join = Call::Join(Some(Box::new(plan.clone())));
        let mut is_founder = false;
        let (reply, supervisor) = control::retry(&folder, || {
            is_founder = !folder.is_claimed();
            if !is_founder {
                return control::ask(&folder, &join);
            }
            let broken = |error| with_log(SandboxError::NoSupervisor(error), &folder);
            let connection = spawn(supervision, sandboxes.connect, plan).map_err(broken)?;
            loop {
                match control::reply(&folder, &connection).map_err(broken)? {
                    Reply::Notice(text) => tell(&text),
                    Reply::Retry => return Ok(None),
                    Reply::Failed(failure) => return Err(failure),
                    reply => return Ok(Some((reply, connection))),
                }
            }
        })?;
        admitted(&folder, reply, &supervisor, tell)?;
        Ok(Self {
            folder,
            supervisor,
            role: Role::Run,
            is_founder,
            paste: plan.paste.clone(),
            _log,
        })
    }

    /// Joins a sandbox that is running.
    pub fn join(sandboxes: &Sandboxes, name: &Name, tell: Tell<'_>) -> Result<Self, Failure> {
        Self::join_as(Role::Exec, sandboxes.folder(name), tell)
    }

    /// The same, for a command in one of its services.
    pub fn join_service(
        sandboxes: &Sandboxes,
        name: &Name,
        service: &str,
        tell: Tell<'_>,
    ) -> Result<Self, Failure> {
        let session = Self::join(sandboxes, name, tell)?;
        let role = Role::Service(sandboxes.find_service(name, service)?);
        Ok(Self { role, ..session })
    }

    /// Shows the sandbox's detached command on this terminal, until it ends or the user detaches.
    /// If it has ended already, this shows its last output.
    pub fn attach(sandboxes: &Sandboxes, name: &Name, tell: Tell<'_>) -> Result<Outcome, Failure> {
        let failure = match Self::join_as(Role::Viewer, sandboxes.folder(name), tell) {
            Ok(session) => return session.run(Job::default(), tell),
            Err(failure) => failure,
        };
        let Some(output) = sandboxes
            .transcript(name)
            .ok()
            .filter(|_| failure.code == "sandbox_not_running")
        else {
            return Err(failure);
        };
        let lines = output.last_lines(LAST_LINES).map_err(StoreError::from)?;
        let shown = lines
            .iter()
            .try_for_each(|line| writeln!(io::stdout(), "{line}"));
        shown.or_log("show the last output");
        let status = sandboxes
            .status(name)?
            .and_then(|status| status.exit_status)
            .ok_or(failure)?;
        Ok(Outcome {
            status,
            report: Report::default(),
        })
    }

    fn join_as(role: Role, folder: SandboxFolder, tell: Tell<'_>) -> Result<Self, Failure> {
        let (name, _log) = (folder.name.clone(), LogTail::start(folder.log()));
        let (reply, supervisor) = control::retry(&folder, || {
            match control::ask(&folder, &Call::Join(None))? {
                None if folder.is_claimed() => Ok(None),
                None if folder.path().exists() => {
                    Err(SandboxError::NotRunning { name: name.clone() }.into())
                }
                None => Err(SandboxError::Unknown { name: name.clone() }.into()),
                answer => Ok(answer),
            }
        })?;
        let (is_detached, paste) = admitted(&folder, reply, &supervisor, tell)?;
        if !is_detached && role == Role::Viewer {
            return Err(SandboxError::NotDetached { name }.into());
        }
        Ok(Self {
            folder,
            supervisor,
            role,
            is_founder: false,
            paste: paste.filter(|_| role == Role::Viewer),
            _log,
        })
    }

    /// Runs those of the steps that are due, with the job's variables and folder. `show` gets their
    /// output.
    pub fn run_steps(
        &self,
        steps: &[Step],
        job: &Job,
        tell: Tell<'_>,
        show: &(dyn Fn(&[u8]) + Sync),
    ) -> Result<(), Failure> {
        steps::run(&self.folder, steps, job, tell, show)
    }

    /// Starts a job that the supervisor then holds, on a terminal of its own.
    pub fn detach(self, mut job: Job, tell: Tell<'_>) -> Result<Option<FalseStart>, Failure> {
        let usual = Size {
            rows: 24,
            columns: 80,
            ..Size::default()
        };
        let size = Some(terminal::size())
            .filter(|size| size.rows > 0)
            .unwrap_or(usual);
        job.terminal = Some(Terminal {
            size,
            stdin: true,
            stderr: true,
        });
        job.env
            .entry("TERM".into())
            .or_insert_with(|| "xterm-256color".into());
        match control::ask(&self.folder, &Call::Detach(job.clone()))? {
            Some((Reply::Detached(started), _)) => {
                let Some(status) = started.map_err(|why| job::refusal(&job, why))? else {
                    return Ok(None);
                };
                let output = Transcript::open(self.folder.console_logs())
                    .and_then(|log| log.map_or(Ok(Vec::new()), |it| it.last_lines(LAST_LINES)));
                let output = output.map_err(StoreError::from)?;
                // The user's next try must not meet this one's sandbox.
                self.leave(None);
                match listen(&self.folder, &self.supervisor, tell) {
                    Some(Reply::Failed(failure)) => return Err(failure),
                    Some(Reply::Done(report)) if report.urgent => tell(&report.text),
                    _ => {}
                }
                Ok(Some(FalseStart { status, output }))
            }
            _ => Err(self.lost("its supervisor died".into())),
        }
    }

    /// Runs a job with no input, and then leaves the sandbox.
    pub fn capture(self, job: Job, tell: Tell<'_>) -> Result<(Captured, Report), Failure> {
        let captured = job::capture(&self.folder, self.role, job);
        self.leave(captured.as_ref().ok().map(|captured| captured.status));
        match listen(&self.folder, &self.supervisor, tell) {
            Some(Reply::Failed(failure)) => Err(failure),
            Some(Reply::Done(report)) => {
                let captured = captured?;
                Ok((
                    Captured {
                        status: self.status_with(captured.status, &report),
                        ..captured
                    },
                    *report,
                ))
            }
            _ => Err(self.lost("its supervisor died".into())),
        }
    }

    /// Runs a job on this process's stdio and terminal, with its signals, and then leaves the
    /// sandbox.
    pub fn run(self, job: Job, tell: Tell<'_>) -> Result<Outcome, Failure> {
        let home = self.folder.home();
        let paster = self.paste.clone().map(|keys| Paster { home, keys });
        let foreground = Foreground::new(self.role, paster)?;
        let has_ended = AtomicBool::new(false);
        // A supervisor that stalls may yet recover before the job ends.
        let attend = || loop {
            match listen(&self.folder, &self.supervisor, tell) {
                Some(Reply::Failed(it))
                    if it.code == "no_answer" && !has_ended.load(Ordering::Relaxed) => {}
                last => return last,
            }
        };
        let (ended, last) = thread::scope(|scope| {
            // On a terminal, the notices wait in the socket until the job has ended.
            let listener = (!foreground.interactive()).then(|| scope.spawn(attend));
            let ended = foreground.run(&self.folder, job, tell);
            has_ended.store(true, Ordering::Relaxed);
            self.leave(ended.as_ref().ok().and_then(|ended| ended.status()));
            let last = listener.map_or_else(
                || listen(&self.folder, &self.supervisor, tell),
                |it| it.join().unwrap_or_default(),
            );
            (ended, last)
        });
        let (ended, mut report) = match (ended?, last) {
            (_, Some(Reply::Failed(failure))) => return Err(failure),
            (ended, Some(Reply::Done(report))) => (ended, *report),
            // Whoever signalled us has probably signalled the supervisor too.
            (ended @ Ended::Signalled(_), _) => (ended, Report::default()),
            _ => return Err(self.lost("its supervisor died".into())),
        };
        let status = match (ended.status(), report.cut_short.take()) {
            (Some(status), _) => status,
            (None, Some(CutShort::Killed)) => {
                tell("the sandbox was killed");
                KILLED
            }
            (None, Some(CutShort::Lost(why))) => return Err(self.lost(why)),
            (None, None) => return Err(self.lost("the command's stream was closed".into())),
        };
        Ok(Outcome {
            status: self.status_with(status, &report),
            report,
        })
    }

    /// A run whose work did not arrive has failed, whatever its command says.
    fn status_with(&self, status: u8, report: &Report) -> u8 {
        if self.role == Role::Run && report.missing().is_some() {
            OWN_FAILURE
        } else {
            status
        }
    }

    fn leave(&self, status: Option<u8>) {
        let leave = Leave {
            status: status.filter(|_| self.role == Role::Run),
        };
        message::send_blocking(&self.supervisor, &leave).or_log("take leave of the supervisor");
    }

    fn lost(&self, why: String) -> Failure {
        with_log(SandboxError::Lost { why }, &self.folder)
    }
}

fn with_log(error: SandboxError, folder: &SandboxFolder) -> Failure {
    let failure = Failure::from(error);
    if folder.log().exists() {
        failure.with_log(&folder.log())
    } else {
        failure
    }
}

/// Follows the replies to a join. Returns whether the sandbox has a detached command, and how its
/// agent takes an image.
fn admitted(
    folder: &SandboxFolder,
    mut reply: Reply,
    supervisor: &UnixStream,
    tell: Tell<'_>,
) -> Result<(bool, Option<String>), Failure> {
    loop {
        match reply {
            Reply::Joined {
                detached,
                notices,
                paste,
            } => {
                for text in notices {
                    tell(&text);
                }
                return Ok((detached, paste));
            }
            Reply::Notice(text) => tell(&text),
            Reply::Failed(failure) => return Err(failure),
            _ => return Err(SandboxError::Stopped.into()),
        }
        reply = control::reply(folder, supervisor).map_err(SandboxError::NoSupervisor)?;
    }
}

fn spawn(supervision: Supervision, connect: Connect, plan: &Plan) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    match supervision {
        Supervision::Process(command) => {
            let mut child = command()
                .stdin(OwnedFd::from(theirs))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
            thread::spawn(move || child.wait());
        }
        Supervision::Thread => {
            log::spawn(move || supervisor::serve(theirs, connect, false).or_log("supervise"));
        }
    }
    message::send_blocking(&ours, plan)?;
    Ok(ours)
}

/// Tells the notices, and returns the supervisor's last reply.
fn listen(folder: &SandboxFolder, supervisor: &UnixStream, tell: Tell<'_>) -> Option<Reply> {
    loop {
        match control::reply(folder, supervisor).or_log("hear from the supervisor")? {
            Reply::Notice(text) => tell(&text),
            last => return Some(last),
        }
    }
}
