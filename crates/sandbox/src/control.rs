//! What other processes of this user say to a supervisor, on a socket in its sandbox's folder.
//!
//! A connection carries one [`Call`], and then [`Reply`] messages or a stream's bytes.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use cofferdam_diagnostic::Failure;
use cofferdam_wire::{Job, ToGuest, message};
use serde::{Deserialize, Serialize};

use crate::Plan;
use crate::state::SandboxFolder;

const SOCKET: &str = "control.sock";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    /// Keeps the sandbox alive until the caller closes its side, or writes its exit status as one byte.
    /// With a plan, the sandbox must match it.
    Join(Option<Box<Plan>>),
    /// Becomes a stream to the guest.
    Guest(ToGuest),
    /// Becomes a stream to the guest, for a command of `run`. The first one's variables are the sandbox's.
    Run(Job),
    /// The same for `exec`, with the sandbox's variables beneath its own.
    Exec(Job),
    /// Starts a command whose terminal the supervisor holds. The reply is a `Result<(), NotStarted>`.
    Detach(Job),
    /// Becomes a stream to that terminal.
    Attach(ToGuest),
    /// Brings the host's git up to date.
    Sync,
    Network(crate::network::Order),
    /// Ends the sandbox. The reply comes when it has ended.
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Joined {
        detached: bool,
    },
    /// Another process has the sandbox, or it is ending.
    Retry,
    Notice(String),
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
    pub json: serde_json::Value,
    /// Why the container ended before its commands did.
    pub(crate) cut_short: Option<CutShort>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum CutShort {
    Killed,
    Lost(String),
}

/// A socket's path may be only about 100 bytes long, and a folder's descriptor makes any path short.
fn at<T>(folder: &Path, name: &str, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    if cfg!(target_os = "linux") {
        let handle = fs_err::File::open(folder)?;
        act(format!("/proc/self/fd/{}/{name}", handle.as_raw_fd()).as_ref())
    } else {
        act(&folder.join(name))
    }
}

/// Listens on a new 0600 socket, in place of one that was left behind.
pub(crate) fn listen_in(folder: &Path, name: &str) -> io::Result<tokio::net::UnixListener> {
    let _ = std::fs::remove_file(folder.join(name));
    let listener = at(folder, name, |path| UnixListener::bind(path))?;
    fs_err::set_permissions(folder.join(name), std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    listener.set_nonblocking(true)?;
    tokio::net::UnixListener::from_std(listener)
}

pub(crate) fn listen(folder: &SandboxFolder) -> io::Result<tokio::net::UnixListener> {
    listen_in(folder.path(), SOCKET)
}

/// Fails if no supervisor is listening.
pub(crate) fn call(folder: &SandboxFolder, call: &Call) -> io::Result<UnixStream> {
    let connection = at(folder.path(), SOCKET, |path| UnixStream::connect(path))?;
    message::send_blocking(&connection, call)?;
    Ok(connection)
}

pub(crate) fn reply(connection: &UnixStream) -> io::Result<Reply> {
    message::receive_blocking(connection, message::Author::Host)
}
