//! Runs the steps that are due.

use std::io;
use std::os::unix::net::UnixStream;
use std::thread;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Event, Job, NotStarted, Stdio, ToGuest};

use super::pump;
use crate::SandboxError;
use crate::control::{self, Call};
use crate::state::SandboxFolder;
use crate::{Step, preparation};

/// A `run` that joins meanwhile waits here, so that no command starts in a half-made sandbox.
pub(super) fn run(
    folder: &SandboxFolder,
    steps: &[Step],
    job: &Job,
    notice: &dyn Fn(&str),
) -> Result<(), SandboxError> {
    if steps.is_empty() {
        return Ok(());
    }
    let turn = fs_err::File::create(folder.path().join("prepare.lock"))?;
    turn.file().lock()?;
    for step in steps {
        let marker = preparation::marker(step, folder);
        if marker.as_ref().is_some_and(|marker| marker.exists()) {
            continue;
        }
        if let Err(why) = run_step(folder, step, job) {
            let failure = SandboxError::StepFailed { label: step.label.clone(), why };
            if !step.optional {
                return Err(failure);
            }
            notice(&format!("{failure}; going on without it"));
        } else if let Some(marker) = marker {
            fs_err::create_dir_all(marker.with_file_name(""))?;
            fs_err::write(marker, "")?;
        }
    }
    Ok(())
}

fn run_step(folder: &SandboxFolder, step: &Step, job: &Job) -> Result<(), String> {
    thread::scope(|scope| {
        let jobs =
            step.commands.iter().map(|argv| Job { argv: argv.clone(), as_root: step.as_root, ..job.clone() });
        let running: Vec<_> = jobs.map(|job| scope.spawn(|| run_command(folder, job))).collect();
        let failures = running.into_iter().map(|command| match command.join() {
            Ok(Ok(failure)) => failure,
            _ => Some("the sandbox ended".into()),
        });
        failures.flatten().next().map_or(Ok(()), Err)
    })
}

/// Returns why it failed, if it did.
fn run_command(folder: &SandboxFolder, job: Job) -> io::Result<Option<String>> {
    let program = job.argv.first().map(|program| program.to_string_lossy().into_owned()).unwrap_or_default();
    let events = control::call(folder, &Call::Guest(ToGuest::Start(job)))?;
    let process = match message::receive_blocking(&events, Author::Sandbox)? {
        Event::Started { process } => process,
        Event::NotStarted(NotStarted::NotExecutable { reason } | NotStarted::Other { reason }) => {
            return Ok(Some(reason));
        }
        _ => return Ok(Some(format!("the image has no program `{program}`"))),
    };
    let open = |which| control::call(folder, &Call::Guest(ToGuest::Stdio { process, which }));
    drop(open(Stdio::In)?);
    let outputs = [open(Stdio::Out)?, open(Stdio::Err)?];
    thread::scope(|scope| {
        for output in &outputs {
            scope.spawn(move || pump::copy(output, io::stderr()));
        }
        failure(&events)
    })
}

fn failure(events: &UnixStream) -> io::Result<Option<String>> {
    let mut cause = "";
    loop {
        match message::receive_blocking(events, Author::Sandbox)? {
            Event::OutOfMemory => cause = ", out of memory",
            Event::Exited { status } => {
                return Ok((status != 0).then(|| format!("exit status {status}{cause}")));
            }
            _ => {}
        }
    }
}
