//! Starts the container and meets its guest; and ends it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_runtime::{Container, Engine, EngineError};
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{CHANNEL_SOCKET, Channel, Incoming, Setup, Side, ToGuest};
use tokio::io::AsyncReadExt;
use tokio::net::UnixListener;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::witness::Witness;
use crate::SandboxError;
use crate::control::{self, CutShort};
use crate::state::SandboxFolder;
use crate::{When, preparation};

/// Generous, because Podman copies an image the first time that it runs under new user ids.
const START_DEADLINE: Duration = Duration::from_secs(300);
/// After this, the engine is told to stop the container.
const END_DEADLINE: Duration = Duration::from_secs(5);
const STDERR_LIMIT: u64 = 16 << 10;
const KILLED: i32 = 128 + 9;

pub(super) struct Target<'a> {
    pub(super) engine: Engine,
    pub(super) folder: &'a SandboxFolder,
    pub(super) container: &'a Container,
    pub(super) name: &'a str,
}

pub(super) struct Booted {
    pub(super) channel: Channel,
    pub(super) incoming: Incoming,
    pub(super) witness: Witness,
    /// The engine's command, which ends when the container does.
    attached: Child,
    /// Its output stays open after the channel has closed, or the guest's last bytes would make it fail.
    output: Option<OwnedFd>,
    engine: Engine,
    name: String,
}

enum Failed {
    Engine(EngineError),
    Guest(String),
}

/// Starts the container again if it is `reusable` and still there, and otherwise makes it.
pub(super) async fn boot(target: Target<'_>, reusable: bool, setup: Setup) -> Result<Booted, Failure> {
    let Target { engine, container, name, .. } = &target;
    let run = container.run_args(engine.kind(), name)?;
    let setup = ToGuest::Setup(Box::new(setup));
    let first = if reusable { &container.restart_args(engine.kind(), name) } else { &run };
    let booted = match attempt(&target, first, &setup).await {
        Err(Failed::Engine(error)) if reusable && error.is_not_found() => {
            attempt(&target, &run, &setup).await
        }
        // The sandbox's folder was deleted by hand, and its container was not.
        Err(Failed::Engine(error)) if error.is_name_taken() => {
            engine.remove_container(name)?;
            attempt(&target, &run, &setup).await
        }
        booted => booted,
    };
    booted.map_err(|failed| match failed {
        Failed::Engine(EngineError::Failed { stderr: why, .. }) | Failed::Guest(why) => {
            SandboxError::NotStarted { why }.into()
        }
        Failed::Engine(error) => error.into(),
    })
}

async fn attempt(target: &Target<'_>, args: &[String], setup: &ToGuest) -> Result<Booted, Failed> {
    let local = |error: io::Error| Failed::Guest(error.to_string());
    let folder = target.folder.channel();
    preparation::reset(target.folder, When::Start).map_err(local)?;
    if args[0] == "run" {
        preparation::reset(target.folder, When::Create).map_err(local)?;
    }
    let listener = (!target.container.stdin).then(|| listen(&folder)).transpose().map_err(local)?;
    let mut command = Command::from(target.engine.command());
    // Whoever ends the processes in a worktree should find the supervisor, and leave this one to us.
    command.args(args).current_dir("/").kill_on_drop(true);
    match listener {
        Some(_) => command.stdout(Stdio::null()),
        None => command.stdin(Stdio::piped()),
    };
    let mut attached = command.spawn().map_err(local)?;
    let output = attached.stdout.as_ref().and_then(|pipe| pipe.as_fd().try_clone_to_owned().ok());
    let pipes = attached.stdout.take().zip(attached.stdin.take());

    let mut witness = Witness::default();
    let meeting = async {
        let (channel, incoming) = match (listener, pipes) {
            (Some(listener), _) => {
                let (guest, _) = listener.accept().await?;
                witness = Witness::of(&guest);
                let (reader, writer) = guest.into_split();
                // There is one connection, and the guest has made it before any command runs.
                fs_err::remove_file(folder.join(CHANNEL_SOCKET))?;
                Channel::start(Side::Host, reader, writer)
            }
            (None, Some((reader, writer))) => Channel::start(Side::Host, reader, writer),
            (None, None) => return Err(io::ErrorKind::NotConnected.into()),
        };
        let answer: Result<(), String> =
            message::receive(&mut channel.open(setup).await?, Author::Sandbox).await?;
        Ok::<_, io::Error>(answer.map(|()| (channel, incoming)))
    };
    let met = tokio::select! {
        met = meeting => met.ok(),
        _ = attached.wait() => None,
        () = tokio::time::sleep(START_DEADLINE) => Some(Err(format!("no answer in {} s", START_DEADLINE.as_secs()))),
    };
    let (engine, name) = (target.engine.clone(), target.name.to_owned());
    match met {
        Some(Ok((channel, incoming))) => {
            Ok(Booted { channel, incoming, witness, attached, output, engine, name })
        }
        Some(Err(why)) => Err(Failed::Guest(why)),
        None => Err(Failed::Engine(EngineError::from_stderr(
            engine.kind(),
            &args[0],
            &last_words(attached).await,
        ))),
    }
}

fn listen(folder: &Path) -> io::Result<UnixListener> {
    fs_err::create_dir_all(folder)?;
    control::listen_in(folder, CHANNEL_SOCKET)
}

async fn last_words(mut attached: Child) -> String {
    let mut bytes = Vec::new();
    if let Some(stderr) = attached.stderr.take() {
        let _ = timeout(END_DEADLINE, stderr.take(STDERR_LIMIT).read_to_end(&mut bytes)).await;
    }
    match String::from_utf8_lossy(&bytes).trim() {
        "" => "the container ended without a word".into(),
        words => words.into(),
    }
}

impl Booted {
    /// Closes the channel, and returns once nothing in the container runs.
    /// The result explains the end to any command that was still running.
    pub(super) async fn end(self) -> Result<CutShort, Failure> {
        let Self { incoming, mut attached, output: _output, engine, name, .. } = self;
        drop(incoming);
        match timeout(END_DEADLINE, attached.wait()).await.ok().and_then(|status| status.ok()?.code()) {
            Some(0) => {}
            Some(KILLED) => return Ok(CutShort::Killed),
            // The engine's command failed or hangs, so the container's fate is unknown.
            _ => engine.stop_container(&name)?,
        }
        let _ = attached.start_kill();
        Ok(CutShort::Lost(last_words(attached).await))
    }
}
