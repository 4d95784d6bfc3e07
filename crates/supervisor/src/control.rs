//! What other processes of this user say to a supervisor, on a socket in its sandbox's folder.
//!
//! A connection carries one [`Call`], and then [`Reply`] messages or a stream's bytes.

use std::io;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use cofferdam_broker::Permit;
use cofferdam_diagnostic::Failure;
use cofferdam_git::Summary;
use cofferdam_spec::service::Member;
use cofferdam_store::{files, socket};
use cofferdam_wire::{Job, NotStarted, ToGuest, message};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};

use crate::error::SandboxError;
use crate::plan::{Plan, Publish};
use crate::state::{History, SandboxFolder};

/// The number is the protocol's version. Raise it when a message changes, or a type that one holds.
const SOCKET: &str = "control-4.sock";
/// How long a sandbox may be held by a process that does not answer, such as an `rm`.
const PATIENCE: Duration = Duration::from_secs(120);
pub(crate) const GUEST_DEADLINE: Duration = Duration::from_secs(60);
/// After this long with no reply, the supervisor is asked whether it lives. It then gets [`SILENCE`].
const QUIET: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(25);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    /// Keeps the sandbox alive until the caller sends [`Leave`], or goes away.
    /// With a plan, the sandbox must match it.
    Join(Option<Box<Plan>>),
    /// Becomes a stream to the guest.
    Guest(ToGuest),
    /// Becomes a stream to the guest, for a command of `run`. The first one's variables are the
    /// sandbox's.
    Run(Job),
    /// The same for `exec`, with the sandbox's variables beneath its own.
    Exec(Job),
    /// Becomes a stream to a service's guest. A command starts in the service's own folder.
    Service(Member, ToGuest),
    /// Starts a command whose terminal the supervisor holds.
    Detach(Job),
    /// Becomes a stream to that terminal.
    Attach(ToGuest),
    /// Brings the host's git up to date.
    Sync,
    /// Adds these network rules and ports, if any, and asks for the published ports.
    Network(Vec<Permit>, Vec<Publish>),
    /// Types a prompt into the detached command. The reply comes when it has been taken.
    Send(String),
    /// Answered at once, with `Done` unless the sandbox is ending.
    Ping,
    /// Ends the sandbox. The reply comes when it has ended.
    Stop,
}

/// A client's last message, after which it waits for the report.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Leave {
    /// That of its command, if that is a `run`.
    pub(crate) status: Option<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Joined {
        detached: bool,
        notices: Vec<String>,
        paste: Option<String>,
    },
    /// Another process has the sandbox, or it is ending.
    Retry,
    Notice(String),
    /// With its status, if it failed at once.
    Detached(Result<Option<u8>, NotStarted>),
    Ports(Vec<Publish>),
    Failed(Failure),
    Done(Box<Report>),
}

/// What became of a sandbox's work.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    /// The git summary for people. It is empty if nothing changed.
    pub text: String,
    /// Whether `text` must be shown even to a log.
    pub urgent: bool,
    pub git: Option<Summary>,
    /// Why the container ended before its commands did.
    pub(crate) cut_short: Option<CutShort>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum CutShort {
    Killed,
    Lost(String),
}

impl Report {
    /// Why some of the sandbox's work is not on the host.
    pub fn missing(&self) -> Option<String> {
        self.git.as_ref()?.shortfall()
    }

    pub(crate) fn warn(&mut self, text: &str) {
        (self.text, self.urgent) = (format!("{text}\n{}", self.text), true);
    }
}

impl From<Summary> for Report {
    fn from(summary: Summary) -> Self {
        let urgent = summary.needs_attention() || !summary.sensitive_files.is_empty();
        Self {
            text: summary.to_string(),
            urgent,
            git: Some(summary),
            cut_short: None,
        }
    }
}

impl From<Result<Report, Failure>> for Reply {
    fn from(result: Result<Report, Failure>) -> Self {
        result.map_or_else(Self::Failed, |report| Self::Done(Box::new(report)))
    }
}

pub(crate) fn listen(folder: &SandboxFolder) -> io::Result<std::os::unix::net::UnixListener> {
    socket::listen(&folder.path().join(SOCKET))
}

/// Fails if no supervisor is listening.
pub(crate) fn call(folder: &SandboxFolder, call: &Call) -> io::Result<UnixStream> {
    let connection = socket::connect(&folder.path().join(SOCKET))?;
    connection.set_write_timeout(Some(SILENCE))?;
    message::send_blocking(&connection, call)?;
    // It may become a command's stdin.
    connection.set_write_timeout(None)?;
    Ok(connection)
}

/// Its work has deadlines of its own, so this waits for as long as the supervisor shows life.
pub(crate) fn reply(folder: &SandboxFolder, connection: &UnixStream) -> io::Result<Reply> {
    reply_within(folder, connection, None)
}

/// The error is `TimedOut` once `limit` has passed.
pub(crate) fn reply_within(
    folder: &SandboxFolder,
    connection: &UnixStream,
    limit: Option<Duration>,
) -> io::Result<Reply> {
    let (began, mut heard) = (Instant::now(), Instant::now());
    let left = |wanted: Duration| {
        limit.map_or(wanted, |it| wanted.min(it.saturating_sub(began.elapsed())))
    };
    while !is_readable(connection, left(QUIET)) {
        let is_silent = match call(folder, &Call::Ping) {
            Ok(ping) if is_readable(&ping, left(SILENCE)) => {
                heard = Instant::now();
                false
            }
            Ok(_) => true,
            // It has no socket at its very start, nor while it deletes its folder.
            Err(_) => heard.elapsed() > PATIENCE * 5,
        };
        if left(QUIET).is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        } else if is_silent && !is_readable(connection, Duration::ZERO) {
            let (name, pid) = (folder.name.clone(), supervisor_of(folder));
            return Ok(Reply::Failed(SandboxError::NoAnswer { name, pid }.into()));
        }
    }
    message::receive_blocking(connection, message::Author::Host)
}

fn is_readable(connection: &UnixStream, within: Duration) -> bool {
    let mut watched = [PollFd::new(connection, PollFlags::IN)];
    let timeout = Timespec::try_from(within).ok();
    rustix::io::retry_on_intr(|| poll(&mut watched, timeout.as_ref())) != Ok(0)
}

fn supervisor_of(folder: &SandboxFolder) -> Option<u32> {
    History::read(folder).ok()?.status(true)?.pid
}

/// The first reply, and the connection. `None` if no supervisor answers, or it says to try again.
pub(crate) fn ask(
    folder: &SandboxFolder,
    question: &Call,
) -> Result<Option<(Reply, UnixStream)>, Failure> {
    match call(folder, question)
        .and_then(|connection| Ok((reply(folder, &connection)?, connection)))
    {
        Ok((Reply::Failed(failure), _)) => Err(failure),
        Ok((Reply::Retry, _)) => Ok(None),
        Ok(answer) => Ok(Some(answer)),
        Err(_) if another_version_listens(folder) => {
            let pid = supervisor_of(folder);
            Err(SandboxError::OtherVersion {
                name: folder.name.clone(),
                pid,
            }
            .into())
        }
        Err(_) => Ok(None),
    }
}

fn another_version_listens(folder: &SandboxFolder) -> bool {
    files::children(folder.path()).any(|path| {
        let name = path
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default();
        name != SOCKET && name.starts_with("control") && socket::connect(&path).is_ok()
    })
}

/// Calls `attempt` until it gives a result.
pub(crate) fn retry<T>(
    folder: &SandboxFolder,
    mut attempt: impl FnMut() -> Result<Option<T>, Failure>,
) -> Result<T, Failure> {
    let mut first_miss = None;
    loop {
        if let Some(result) = attempt()? {
            return Ok(result);
        }
        let waited = first_miss.get_or_insert_with(Instant::now).elapsed();
        if waited > PATIENCE {
            return Err(SandboxError::Running {
                name: folder.name.clone(),
            }
            .into());
        }
        thread::sleep(waited.clamp(Duration::from_millis(1), Duration::from_millis(25)));
    }
}

/// The guest's answer to a question that takes it no work.
pub(crate) async fn from_guest<T>(
    what: &str,
    asked: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let late = |_| {
        io::Error::new(
            io::ErrorKind::TimedOut,
            format!("the guest did not {what} in a minute"),
        )
    };
    tokio::time::timeout(GUEST_DEADLINE, asked)
        .await
        .map_err(late)?
}
