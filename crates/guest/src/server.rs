//! Connects the channel, and serves the supervisor's streams until it closes.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::service::Part;
use cofferdam_wire::walls::{SetupAnswer, Unfit};
use cofferdam_wire::{
    CHANNEL_FOLDER, CHANNEL_SOCKET, Channel, Incoming, Setup, Side, Stream, ToGuest, Transport,
};
use rustix::process::{DumpableBehavior, WaitOptions, set_dumpable_behavior, wait};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::activity::Meter;
use crate::family::Hold;
use crate::network::{self, Network};
use crate::packages;
use crate::places::Places;
use crate::process::{Defaults, Processes};
use crate::{callback, disks};

/// Where the guest runs.
pub(crate) trait Machine {
    fn places(&self) -> Places;

    /// Whether it is as it was ordered. It changes nothing.
    fn inspect(&self, _: &Setup) -> SetupAnswer {
        Ok(Vec::new())
    }

    /// Makes it fit for commands.
    async fn prepare(&self, setup: Setup, channel: &Channel) -> io::Result<Prepared>;

    /// Returns when something other than the channel ends the guest.
    async fn stopped(&self) -> io::Result<()> {
        std::future::pending().await
    }
}

pub(crate) struct Prepared {
    pub(crate) defaults: Defaults,
    /// `None` where the loopback is not ours to listen on.
    pub(crate) network: Option<Network>,
}

struct Services {
    processes: Processes,
    network: Option<Network>,
    callbacks: UnixListener,
    meter: Arc<Meter>,
    /// A place on each disk that commands can fill.
    places: Vec<PathBuf>,
    /// A service is given its files before any command runs, in folders that may be root's.
    is_service: bool,
}

/// How the supervisor is met.
pub(crate) enum Way<'a> {
    Near(Transport),
    /// Under this name, and with this lease.
    Far(&'a str, std::time::Duration),
}

impl From<Transport> for Way<'_> {
    fn from(transport: Transport) -> Self {
        Self::Near(transport)
    }
}

pub(crate) fn run<'a>(machine: &impl Machine, way: impl Into<Way<'a>>) -> io::Result<()> {
    // Commands of a root user share our uid. This keeps them from our memory and descriptors.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        tokio::select! {
            biased;
            stopped = machine.stopped() => stopped,
            served = serve(machine, way.into()) => served,
        }
    })
}

async fn serve(machine: &impl Machine, way: Way<'_>) -> io::Result<()> {
    tokio::spawn(reap(signal(SignalKind::child())?));
    let callbacks = callback::listen(&machine.places().callback_socket)?;
    let (channel, mut incoming) = match way {
        Way::Near(transport) => connect(transport).await?,
        Way::Far(name, lease) => crate::far::wait(name, lease)?,
    };

    let Some(mut first) = incoming.next().await else {
        return Ok(());
    };
    let ToGuest::Setup(setup) = message::receive(&mut first, Author::Host).await? else {
        return Err(io::Error::other("the first stream is not the set-up"));
    };
    let workspace = setup.own_folders.first().cloned().unwrap_or_default();
    let is_service = setup.part != Part::Main;
    let places = [setup.own_folders.clone(), vec!["/".into()]].concat();
    let (mut answer, mut prepared) = (machine.inspect(&setup), None);
    if answer.is_ok() {
        match machine.prepare(*setup, &channel).await {
            Ok(done) => prepared = Some(done),
            Err(error) => answer = Err(Unfit::Other(error.to_string())),
        }
    }
    message::send(&mut first, &answer).await?;
    drop(first);
    let Some(Prepared { defaults, network }) = prepared else {
        // The answer is still to be written. The supervisor hangs up once it has it.
        while incoming.next().await.is_some() {}
        return Ok(());
    };

    let ids = defaults
        .user
        .as_ref()
        .map(|it| (it.account.uid, it.account.gid));
    let services = Arc::new(Services {
        meter: Meter::start(ids, workspace),
        places,
        is_service,
        processes: Processes::new(defaults),
        network,
        callbacks,
    });
    while let Some(stream) = incoming.next().await {
        // A failure closes the stream, which tells the supervisor.
        tokio::spawn(dispatch(stream, services.clone()));
    }
    services.processes.leave();
    Ok(())
}

async fn connect(transport: Transport) -> io::Result<(Channel, Incoming)> {
    match transport {
        Transport::Socket => {
            let socket = UnixStream::connect(Path::new(CHANNEL_FOLDER).join(CHANNEL_SOCKET))
                .await
                .map_err(|error| {
                    io::Error::other(format!(
                        "cannot reach the mounted socket ({error}); try `--transport stdio`"
                    ))
                })?;
            let (reader, writer) = cofferdam_wire::socket::split(socket)?;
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

async fn dispatch(mut stream: Stream, services: Arc<Services>) -> io::Result<()> {
    let Services {
        processes,
        network,
        callbacks,
        meter,
        places,
        is_service,
    } = &*services;
    match message::receive(&mut stream, Author::Host).await? {
        ToGuest::Start(job) => processes.run(job, stream).await,
        ToGuest::Install(names) => match processes.user() {
            Some(user) => processes.run(packages::job(names, user), stream).await,
            // This is no container, so its packages are the host's.
            None => Ok(()),
        },
        ToGuest::Stdio { process, which } => processes.connect(process, which, stream).await,
        ToGuest::Callback => callback::pass_next(callbacks, stream).await,
        ToGuest::Hold => {
            let _hold = Hold::all();
            message::send(&mut stream, &()).await?;
            stream.read(&mut [0]).await.map(drop)
        }
        ToGuest::Activity => message::send(&mut stream, &meter.activity()).await,
        ToGuest::WatchDisks => disks::watch(places, stream).await,
        ToGuest::WatchMemory => crate::memory::watch(stream).await,
        ToGuest::Dismiss => {
            processes.dismiss();
            Ok(())
        }
        ToGuest::Copy => {
            crate::copy::connect(stream, processes.user().filter(|_| !is_service)).await
        }
        ToGuest::Network(call) => network::answer(call, stream, network.as_ref()).await,
        ToGuest::Setup(_) => Ok(()),
    }
}

/// No status is kept: each command's own launcher reports that.
async fn reap(mut children: Signal) {
    while children.recv().await.is_some() {
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
    }
}
