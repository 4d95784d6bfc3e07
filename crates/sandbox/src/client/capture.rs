//! Runs a command with no input, and keeps its output.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::thread;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Event, Job, Stdio, ToGuest};

use super::foreground::refusal;
use crate::SandboxError;
use crate::control::{self, Call};
use crate::state::SandboxFolder;

/// Past this the stream is closed, so the command gets SIGPIPE.
const OUTPUT_LIMIT: u64 = 64 << 20;

pub struct Captured {
    pub status: u8,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

pub(super) fn run(folder: &SandboxFolder, job: Job) -> Result<Captured, SandboxError> {
    let lost = |error: io::Error| SandboxError::Lost { why: error.to_string() };
    let events = control::call(folder, &Call::Run(job.clone())).map_err(lost)?;
    match message::receive_blocking(&events, Author::Sandbox).map_err(lost)? {
        Event::Started { process } => {
            follow(&events, |which| control::call(folder, &Call::Guest(ToGuest::Stdio { process, which })))
                .map_err(lost)
        }
        Event::NotStarted(why) => Err(refusal(&job, why)),
        _ => Err(lost(io::ErrorKind::InvalidData.into())),
    }
}

fn follow(events: &UnixStream, open: impl Fn(Stdio) -> io::Result<UnixStream>) -> io::Result<Captured> {
    drop(open(Stdio::In)?);
    let (stdout, stderr) = (open(Stdio::Out)?, open(Stdio::Err)?);
    let stderr = thread::spawn(|| collect(stderr));
    let stdout = collect(stdout)?;
    let stderr = stderr.join().map_err(|_| io::ErrorKind::Other)??;
    loop {
        if let Event::Exited { status } = message::receive_blocking(events, Author::Sandbox)? {
            return Ok(Captured { status, stdout, stderr });
        }
    }
}

fn collect(stream: UnixStream) -> io::Result<Vec<u8>> {
    let (mut limited, mut bytes) = (stream.take(OUTPUT_LIMIT), Vec::new());
    limited.read_to_end(&mut bytes)?;
    if limited.limit() == 0 { Err(io::Error::other("the command printed 64 MiB or more")) } else { Ok(bytes) }
}
