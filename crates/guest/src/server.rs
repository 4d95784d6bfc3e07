//! Connects the channel, and serves the supervisor's streams until it closes.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{CHANNEL_FOLDER, CHANNEL_SOCKET, Channel, Incoming, Side, Stream, ToGuest, Transport};
use rustix::process::{DumpableBehavior, WaitOptions, set_dumpable_behavior, wait};
use tokio::net::unix::pipe;
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::network::{self, Listeners};
use crate::process::Processes;
use crate::{callback, setup};

pub(crate) fn run(transport: Transport) -> io::Result<()> {
    // Commands of a root user share our uid. This keeps them from our memory and descriptors.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve(transport))
}

async fn serve(transport: Transport) -> io::Result<()> {
    tokio::spawn(reap(signal(SignalKind::child())?));
    let callbacks = Arc::new(callback::listen()?);
    let (channel, mut incoming) = connect(transport).await?;

    let Some(mut first) = incoming.next().await else { return Ok(()) };
    let ToGuest::Setup(request) = message::receive(&mut first, Author::Host).await? else {
        return Err(io::Error::other("the first stream is not the set-up"));
    };
    let prepared = setup::apply(*request, &channel).await;
    message::send(&mut first, &prepared.as_ref().map(|_| ()).map_err(ToString::to_string)).await?;
    drop(first);
    let processes =
        prepared.ok().map(|defaults| (defaults.listeners.clone(), Arc::new(Processes::new(defaults))));

    while let Some(stream) = incoming.next().await {
        if let Some((listeners, processes)) = &processes {
            tokio::spawn(dispatch(stream, processes.clone(), listeners.clone(), callbacks.clone()));
        }
    }
    Ok(())
}

async fn connect(transport: Transport) -> io::Result<(Channel, Incoming)> {
    match transport {
        Transport::Socket => {
            let socket = UnixStream::connect(Path::new(CHANNEL_FOLDER).join(CHANNEL_SOCKET)).await.map_err(
                |error| {
                    io::Error::other(format!(
                        "cannot reach the mounted socket ({error}); try `--transport stdio`"
                    ))
                },
            )?;
            let (reader, writer) = socket.into_split();
            Ok(Channel::start(Side::Guest, reader, writer))
        }
        // Unchecked, because some engines give a socket where others give a pipe.
        Transport::Stdio => Ok(Channel::start(
            Side::Guest,
            pipe::Receiver::from_owned_fd_unchecked(non_blocking(io::stdin())?)?,
            pipe::Sender::from_owned_fd_unchecked(non_blocking(io::stdout())?)?,
        )),
    }
}

fn non_blocking(stream: impl AsFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&stream, true)?;
    stream.as_fd().try_clone_to_owned()
}

async fn dispatch(
    mut stream: Stream,
    processes: Arc<Processes>,
    listeners: Listeners,
    callbacks: Arc<UnixListener>,
) -> io::Result<()> {
    match message::receive(&mut stream, Author::Host).await? {
        ToGuest::Start(job) => processes.run(job, stream).await,
        ToGuest::Stdio { process, which } => processes.connect(process, which, stream).await,
        ToGuest::Callback => callback::pass_next(&callbacks, stream).await,
        ToGuest::Dismiss => {
            processes.dismiss();
            Ok(())
        }
        ToGuest::Network(call) => network::answer(call, stream, &listeners).await,
        ToGuest::Setup(_) => Ok(()),
    }
}

/// No status is kept: each command's own launcher reports that.
async fn reap(mut children: Signal) {
    while children.recv().await.is_some() {
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
    }
}
