//! The parent of one command: a second copy of the guest that gives up root, starts it, and reports
//! on it.
//!
//! It leads the command's session, as a login shell would. Without such a parent, the kernel
//! would take the command's process group for an orphan, and discard Ctrl-Z.

use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Environment, Event, Job, NotStarted};
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::{stdio, termios};
use serde::{Deserialize, Serialize};

use crate::privileges::{self, User};
use crate::{fitting, probe};

pub(crate) const ROLE: &str = "launch";

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    /// With none, the command keeps the guest's own rights.
    pub(crate) user: Option<User>,
    /// The probe's file, which only a process without root's rights may read.
    pub(crate) shell_variables: Option<PathBuf>,
    /// The limit on open files that the guest was started with.
    pub(crate) open_files: Option<u64>,
    /// Beneath the shell's variables, as the job's are above them.
    pub(crate) env: Environment,
    pub(crate) job: Job,
}

/// `socket` is the number of an inherited descriptor, which brings an [`Order`] and takes
/// [`Event`]s.
pub(crate) fn run(socket: &str) -> io::Result<()> {
    let descriptor: RawFd = socket.parse().map_err(io::Error::other)?;
    #[allow(unsafe_code)]
    // SAFETY: the guest left this descriptor open for us, and nothing else in this process uses it.
    let guest = unsafe { UnixStream::from_raw_fd(descriptor) };
    fcntl_setfd(&guest, FdFlags::CLOEXEC)?;
    let report = |event| message::send_blocking(&guest, &event);

    let command = match start(&message::receive_blocking(&guest, Author::Host)?) {
        Ok(command) => command,
        Err(why) => return report(Event::NotStarted(why)),
    };
    report(Event::Started {
        process: command.as_raw_pid().unsigned_abs().into(),
    })?;
    while let Some((_, change)) =
        retry_on_intr(|| process::waitpid(Some(command), WaitOptions::UNTRACED))?
    {
        match change
            .exit_status()
            .or(change.terminating_signal().map(|signal| 128 + signal))
        {
            Some(status) => {
                return report(Event::Exited {
                    status: u8::try_from(status).unwrap_or(u8::MAX),
                });
            }
            None => report(Event::Suspended)?,
        }
    }
    Ok(())
}

fn start(order: &Order) -> Result<Pid, NotStarted> {
    let job = &order.job;
    let other = |error: io::Error| NotStarted::Other {
        reason: error.to_string(),
    };
    let interactive = job.terminal.is_some_and(|terminal| terminal.stdin);
    enter(order, interactive).map_err(other)?;
    let (program, args) = job.argv.split_first().ok_or(NotStarted::NotFound)?;
    let probed = order
        .shell_variables
        .as_deref()
        .map(probe::read)
        .unwrap_or_default();
    let mut env = order.env.clone();
    env.extend(probed.into_iter().chain(job.env.clone()));
    if order.user.is_some() || job.as_root {
        fitting::fit(&mut env);
    }
    let spawned = Command::new(program)
        .args(args)
        .env_clear()
        .envs(env)
        .process_group(0)
        .spawn();
    let command = Pid::from_child(&spawned.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => NotStarted::NotFound,
        _ => NotStarted::NotExecutable {
            reason: error.to_string(),
        },
    })?);
    if interactive {
        // Both fail only if it has ended already. If it used the terminal too early, it was
        // stopped.
        let _ = termios::tcsetpgrp(stdio::stdin(), command);
        let _ = process::kill_process_group(command, Signal::CONT);
    }
    release_stdio().map_err(other)?;
    Ok(command)
}

fn enter(
    Order {
        user,
        open_files,
        job,
        ..
    }: &Order,
    interactive: bool,
) -> io::Result<()> {
    // Some versions of gVisor return 0, which rustix does not survive.
    #[allow(unsafe_code)]
    // SAFETY: it takes no arguments, and touches no memory.
    if unsafe { libc::setsid() } < 0 {
        return Err(io::Error::last_os_error());
    }
    if interactive {
        process::ioctl_tiocsctty(stdio::stdin())?;
    }
    process::setrlimit(
        Resource::Nofile,
        Rlimit {
            current: *open_files,
            ..process::getrlimit(Resource::Nofile)
        },
    )?;
    if let Some(user) = user {
        privileges::drop_to(user)?;
    }
    std::env::set_current_dir(&job.cwd)
        .map_err(|error| io::Error::other(format!("cannot enter {}: {error}", job.cwd.display())))
}

/// A stream that the command closes must be seen to close.
fn release_stdio() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    stdio::dup2_stdin(&null)?;
    stdio::dup2_stdout(&null)?;
    Ok(stdio::dup2_stderr(&null)?)
}
