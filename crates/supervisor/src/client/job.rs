//! One command in the sandbox, as a client sees it: its events and its three streams.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::thread;

use cofferdam_spec::service::Member;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Event, Job, NotStarted, Stdio, ToGuest};

use crate::control::{self, Call};
use crate::error::SandboxError;
use crate::state::SandboxFolder;

/// Past this the stream is closed, so the command gets SIGPIPE.
const OUTPUT_LIMIT: u64 = 64 << 20;

/// What the job is, and so whom its streams go to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Step,
    Run,
    Exec,
    Viewer,
    Service(Member),
}

impl Role {
    fn call(self, purpose: ToGuest) -> Call {
        match (self, purpose) {
            (Self::Viewer, purpose) => Call::Attach(purpose),
            (Self::Service(member), purpose) => Call::Service(member, purpose),
            (Self::Run, ToGuest::Start(job)) => Call::Run(job),
            (Self::Exec, ToGuest::Start(job)) => Call::Exec(job),
            (_, purpose) => Call::Guest(purpose),
        }
    }
}

pub(super) struct Streams {
    /// Closing it kills the command.
    pub(super) events: UnixStream,
    pub(super) stdin: UnixStream,
    pub(super) stdout: UnixStream,
    pub(super) stderr: UnixStream,
}

#[derive(Debug)]
pub struct Captured {
    pub status: u8,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

pub(super) fn start(
    folder: &SandboxFolder,
    role: Role,
    job: &Job,
) -> io::Result<Result<Streams, SandboxError>> {
    let events = control::call(folder, &role.call(ToGuest::Start(job.clone())))?;
    events.set_read_timeout(Some(control::GUEST_DEADLINE))?;
    let started = message::receive_blocking(&events, Author::Sandbox);
    events.set_read_timeout(None)?;
    let started = started.or_else(|error| match error.kind() {
        io::ErrorKind::WouldBlock => {
            let reason = "the guest has given no answer for a minute".into();
            Ok(Event::NotStarted(NotStarted::Other { reason }))
        }
        _ => Err(error),
    });
    let process = match started? {
        Event::Started { process } => process,
        Event::NotStarted(why) => return Ok(Err(refusal(job, why))),
        _ => return Err(io::ErrorKind::InvalidData.into()),
    };
    let open = |which| control::call(folder, &role.call(ToGuest::Stdio { process, which }));
    Ok(Ok(Streams {
        stdout: open(Stdio::Out)?,
        stderr: open(Stdio::Err)?,
        stdin: open(Stdio::In)?,
        events,
    }))
}

pub(super) fn refusal(job: &Job, why: NotStarted) -> SandboxError {
    let program = job
        .argv
        .first()
        .map(|program| program.to_string_lossy().into_owned())
        .unwrap_or_default();
    match why {
        NotStarted::NotFound => SandboxError::ProgramMissing { program },
        NotStarted::NotExecutable { reason: why } => {
            SandboxError::ProgramUnrunnable { program, why }
        }
        NotStarted::Other { reason: why } => SandboxError::NotStarted { why },
    }
}

/// The exit status, and whether the sandbox ran out of memory meanwhile.
pub(super) fn wait(events: &UnixStream) -> io::Result<(u8, bool)> {
    let mut out_of_memory = false;
    loop {
        match message::receive_blocking(events, Author::Sandbox)? {
            Event::OutOfMemory => out_of_memory = true,
            Event::Exited { status } => return Ok((status, out_of_memory)),
            _ => {}
        }
    }
}

/// Runs it with no input, and keeps its output.
pub(super) fn capture(
    folder: &SandboxFolder,
    role: Role,
    job: Job,
) -> Result<Captured, SandboxError> {
    let lost = |error: io::Error| SandboxError::Lost {
        why: error.to_string(),
    };
    let Streams {
        events,
        stdin,
        stdout,
        stderr,
    } = start(folder, role, &job).map_err(lost)??;
    drop(stdin);
    let stderr = thread::spawn(|| collect(stderr));
    let stdout = collect(stdout).map_err(lost)?;
    let stderr = stderr
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        .map_err(lost)?;
    Ok(Captured {
        status: wait(&events).map_err(lost)?.0,
        stdout,
        stderr,
    })
}

fn collect(stream: UnixStream) -> io::Result<Vec<u8>> {
    let (mut limited, mut bytes) = (stream.take(OUTPUT_LIMIT), Vec::new());
    limited.read_to_end(&mut bytes)?;
    if limited.limit() == 0 {
        Err(io::Error::other("the command printed 64 MiB or more"))
    } else {
        Ok(bytes)
    }
}
