//! Runs the steps that are due.

use std::io::{self, Read};
use std::thread;
use std::time::Instant;

use cofferdam_diagnostic::{Failure, log};
use cofferdam_spec::Step;
use cofferdam_store::{Lock, StoreError};
use cofferdam_wire::Job;

use super::Tell;
use super::filter::Filter;
use super::job::{self, Role, Streams};
use crate::error::SandboxError;
use crate::state::{SandboxFolder, steps};

type Show<'a> = &'a (dyn Fn(&[u8]) + Sync);

/// A `run` that joins meanwhile waits here, so that no command starts in a half-made sandbox.
pub(super) fn run(
    folder: &SandboxFolder,
    all: &[Step],
    job: &Job,
    tell: Tell<'_>,
    show: Show<'_>,
) -> Result<(), Failure> {
    if all.is_empty() {
        return Ok(());
    }
    let _turn = Lock::wait(&folder.path().join("prepare.lock")).map_err(StoreError::from)?;
    for step in all {
        let marker = steps::marker(step, folder);
        if marker.as_ref().is_some_and(|marker| marker.exists()) {
            continue;
        }
        tracing::debug!("due: {}", step.label);
        if let Err(why) = run_step(folder, step, job, show) {
            let failure = SandboxError::StepFailed {
                label: step.label.clone(),
                why,
            };
            if !step.optional {
                return Err(failure.into());
            }
            tell(&format!("{failure}; going on without it"));
        } else if let Some(marker) = marker {
            fs_err::create_dir_all(marker.with_file_name("")).map_err(StoreError::from)?;
            fs_err::write(marker, "").map_err(StoreError::from)?;
        }
    }
    Ok(())
}

fn run_step(folder: &SandboxFolder, step: &Step, job: &Job, show: Show<'_>) -> Result<(), String> {
    let _timed = log::step("run the step");
    thread::scope(|scope| {
        let jobs = step.commands.iter().map(|argv| Job {
            argv: argv.clone(),
            as_root: step.as_root,
            ..job.clone()
        });
        let running: Vec<_> = jobs
            .map(|job| scope.spawn(move || run_command(folder, &job, show)))
            .collect();
        let failures = running.into_iter().map(|command| match command.join() {
            Ok(Ok(failure)) => failure,
            _ => Some("the sandbox ended".into()),
        });
        failures.flatten().next().map_or(Ok(()), Err)
    })
}

/// Returns why it failed, if it did.
fn run_command(folder: &SandboxFolder, job: &Job, show: Show<'_>) -> io::Result<Option<String>> {
    let Streams {
        events,
        stdin,
        stdout,
        stderr,
    } = match job::start(folder, Role::Step, job)? {
        Ok(streams) => streams,
        Err(refusal) => return Ok(Some(refusal.to_string())),
    };
    drop(stdin);
    let (status, out_of_memory) = thread::scope(|scope| {
        for mut output in [stdout, stderr] {
            scope.spawn(move || {
                let (mut buffer, mut filter) = ([0; 8192], Filter::default());
                while let Ok(count @ 1..) = output.read(&mut buffer) {
                    show(filter.output(&buffer[..count], Instant::now()).as_bytes());
                }
            });
        }
        job::wait(&events)
    })?;
    let cause = if out_of_memory { ", out of memory" } else { "" };
    Ok((status != 0).then(|| format!("exit status {status}{cause}")))
}
