//! A child process that stands for a running sandbox, and the first words with its guest.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::{self, Stdio};
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::socket;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::walls::{SetupAnswer, Unfit};
use cofferdam_wire::{Channel, Incoming, Side, ToGuest};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::UnixListener;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::first_process::FirstProcess;

/// Generous, because Podman copies an image the first time that it runs under new user ids.
const START_DEADLINE: Duration = Duration::from_secs(300);
const END_DEADLINE: Duration = Duration::from_secs(5);
const STDERR_LIMIT: u64 = 16 << 10;
const KILLED: i32 = 128 + 9;

pub struct Started {
    pub channel: Channel,
    /// Dropping it closes the channel, and so ends the sandbox.
    pub incoming: Incoming,
    /// Whether the container was made just now.
    pub fresh: bool,
    /// Of the default limits that are not in force.
    pub notices: Vec<String>,
    pub first_process: FirstProcess,
    pub attached: Attached,
}

/// It ends when the sandbox does. Dropping it kills its process group.
pub struct Attached(Tie);

enum Tie {
    Child(Process),
    /// The task that keeps a link up, and the lease while that has no connection.
    Link(JoinHandle<String>, watch::Receiver<Option<Duration>>),
}

struct Process {
    child: Child,
    /// It stays open after the channel has closed, or the guest's last bytes would fail the child.
    _output: Option<OwnedFd>,
}

pub enum Exit {
    Killed,
    /// With the child's last words.
    Ended(String),
    /// The child failed or hangs, so the sandbox may still run.
    Unknown(String),
}

pub(crate) enum NotMet {
    /// The child ended, with these words.
    Child(String),
    Guest(Unfit),
}

impl From<io::Error> for NotMet {
    fn from(error: io::Error) -> Self {
        Self::Guest(Unfit::Other(error.to_string()))
    }
}

/// Runs `command`, which leads a process group, and meets the guest on `socket` or else on its
/// stdio.
pub(crate) async fn start(
    command: process::Command,
    socket: Option<&Path>,
    setup: &ToGuest,
    fresh: bool,
) -> Result<Started, NotMet> {
    let listener = socket
        .map(|path| socket::listen(path).and_then(UnixListener::from_std))
        .transpose()?;
    let mut command = Command::from(command);
    // Whoever ends the processes in a worktree should find the supervisor, and leave this one to
    // us.
    command.current_dir("/").stderr(Stdio::piped());
    match listener {
        Some(_) => command.stdin(Stdio::null()).stdout(Stdio::null()),
        None => command.stdin(Stdio::piped()).stdout(Stdio::piped()),
    };
    let mut child = command.spawn()?;
    let output = child
        .stdout
        .as_ref()
        .and_then(|pipe| pipe.as_fd().try_clone_to_owned().ok());
    let pipes = child.stdout.take().zip(child.stdin.take());
    let mut attached = Process {
        child,
        _output: output,
    };

    let mut first_process = FirstProcess::default();
    let meeting = async {
        let (channel, incoming) = match (listener.zip(socket), pipes) {
            (Some((listener, path)), _) => {
                let (guest, _) = listener.accept().await?;
                first_process = FirstProcess::of(&guest);
                // There is one connection, and the guest has made it before any command runs.
                fs_err::remove_file(path)?;
                let (reader, writer) = cofferdam_wire::socket::split(guest)?;
                Channel::start(Side::Host, reader, writer)
            }
            (None, Some((reader, writer))) => Channel::start(Side::Host, reader, writer),
            (None, None) => return Err(io::ErrorKind::NotConnected.into()),
        };
        tracing::debug!("the channel is open");
        let answer: SetupAnswer =
            message::receive(&mut channel.open(setup).await?, Author::Sandbox).await?;
        Ok::<_, io::Error>(answer.map(|notices| (channel, incoming, notices)))
    };
    let met = tokio::select! {
        met = timeout(START_DEADLINE, meeting) => match met {
            Ok(met) => met.or_log("meet the guest"),
            Err(_) => Some(Err(Unfit::Other(format!("the container gave no answer in {} s", START_DEADLINE.as_secs())))),
        },
        _ = attached.child.wait() => None,
    };
    match met {
        Some(Ok((channel, incoming, notices))) => Ok(Started {
            notices,
            channel,
            incoming,
            fresh,
            first_process,
            attached: Attached(Tie::Child(attached)),
        }),
        Some(Err(why)) => Err(NotMet::Guest(why)),
        None => Err(NotMet::Child(attached.last_words().await)),
    }
}

impl Exit {
    pub(crate) fn words(self) -> String {
        match self {
            Self::Killed => "it was killed".into(),
            Self::Ended(words) | Self::Unknown(words) => words,
        }
    }
}

impl Attached {
    /// `child` leads a process group, and its stderr is a pipe.
    pub(crate) fn of(child: Child) -> Self {
        Self(Tie::Child(Process {
            child,
            _output: None,
        }))
    }

    pub(crate) fn far(task: JoinHandle<String>, cuts: watch::Receiver<Option<Duration>>) -> Self {
        Self(Tie::Link(task, cuts))
    }

    /// For a sandbox on another machine, its lease whenever the connection is cut.
    pub fn cuts(&self) -> Option<watch::Receiver<Option<Duration>>> {
        match &self.0 {
            Tie::Child(_) => None,
            Tie::Link(_, cuts) => Some(cuts.clone()),
        }
    }

    /// The channel must have been closed.
    pub async fn exit(self) -> Exit {
        self.end_within(END_DEADLINE).await
    }

    pub(crate) async fn end_within(mut self, deadline: Duration) -> Exit {
        match &mut self.0 {
            Tie::Child(process) => process.end_within(deadline).await,
            // Only the runtime can tell that its container has ended.
            Tie::Link(task, _) => Exit::Unknown(match timeout(deadline, task).await {
                Ok(Ok(why)) => why,
                _ => "it is out of reach".into(),
            }),
        }
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        if let Tie::Link(task, _) = &self.0 {
            task.abort();
        }
    }
}

impl Process {
    async fn end_within(&mut self, deadline: Duration) -> Exit {
        let status = timeout(deadline, self.child.wait()).await;
        self.kill();
        match status.ok().and_then(|status| status.ok()?.code()) {
            Some(0) => Exit::Ended(self.last_words().await),
            Some(KILLED) => Exit::Killed,
            _ => Exit::Unknown(self.last_words().await),
        }
    }

    async fn last_words(&mut self) -> String {
        let mut bytes = Vec::new();
        if let Some(stderr) = self.child.stderr.take() {
            let mut stderr = stderr.take(STDERR_LIMIT);
            timeout(END_DEADLINE, stderr.read_to_end(&mut bytes))
                .await
                .or_log("read all its last words");
        }
        match String::from_utf8_lossy(&bytes).trim() {
            "" => "the container ended without a word".into(),
            words => words.into(),
        }
    }

    fn kill(&self) {
        // It has an id only until it has been waited for.
        if let Some(group) = self
            .child
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
        {
            kill_process_group(group, Signal::KILL).or_log("kill the runtime's command");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
