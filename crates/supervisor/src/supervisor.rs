//! The process that owns one running sandbox: its container, channel, broker and git sync.
//!
//! `run` starts it, and is then its client like any later command. It ends with its last client,
//! however that one ends, so even a killed `run` leaves its commits on the host and no container.
//! It goes through each [`Phase`] in order, or skips to `Ending`, and answers calls in all of them.

mod callbacks;
mod clients;
mod copying;
mod detached;
mod finish;
mod install;
mod notify;
mod places;
mod prompt;
mod refused;
mod renewal;
mod shared;
mod signing;
mod start;
mod walls;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_runtime::Connect;
use cofferdam_spec::service::MAIN;
use cofferdam_store::StoreError;
use cofferdam_wire::message::{self, Author};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tracing::Dispatch;

use self::finish::{Cause, finish};
use self::shared::{Phase, Shared};
use self::start::{Held, start};
use crate::control::{self, Reply};
use crate::error::SandboxError;
use crate::journal::Journal;
use crate::manage::Sandboxes;
use crate::plan::Plan;
use crate::state::{Claim, History, Record, Start, log};

/// How long clients get to take their last reply and output.
const FAREWELL: Duration = Duration::from_secs(2);

/// The supervisor's `main`. Stdin is a socket to its first client, which sends the plan.
pub fn supervise(connect: Connect) -> io::Result<()> {
    // Signals for the client's terminal or process group are not for us. A leader needs no call.
    let _ = rustix::process::setsid();
    serve(
        io::stdin().as_fd().try_clone_to_owned()?.into(),
        connect,
        true,
    )
}

/// Supervises the sandbox whose plan `founder` sends. In a process of its own, a signal ends it.
pub(crate) fn serve(
    founder: net::UnixStream,
    connect: Connect,
    own_process: bool,
) -> io::Result<()> {
    let plan: Plan = message::receive_blocking(&founder, Author::Host)?;
    let event_loop = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let entered = event_loop.enter();
    let mut signals = JoinSet::new();
    if own_process {
        for kind in [
            SignalKind::terminate(),
            SignalKind::hangup(),
            SignalKind::interrupt(),
        ] {
            let mut ending = signal(kind)?;
            signals.spawn(async move { ending.recv().await });
        }
    }
    let sandboxes = Sandboxes {
        folders: plan.folders.clone(),
        connect,
    };
    let Claimed {
        claim,
        earlier,
        control,
        history,
        untold,
        log,
    } = match Claimed::take(&plan, &sandboxes) {
        Ok(Some(claimed)) => claimed,
        Ok(None) => return message::send_blocking(&founder, &Reply::Retry),
        Err(failure) => return message::send_blocking(&founder, &Reply::Failed(failure)),
    };
    // With only one log in a process, tracing would let a thread that has none silence a call site.
    let _second = Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let _logging = tracing::dispatcher::set_default(&log);
    if own_process {
        tracing::dispatcher::set_global_default(log.clone())
            .or_log("share the log with all threads");
        std::panic::set_hook(Box::new(|panic| tracing::debug!("{panic}")));
    }
    let (version, time) = (
        env!("CARGO_PKG_VERSION"),
        history.start().map_or(0, |(time, _)| time),
    );
    tracing::debug!(
        "cofferdam {version} supervises {} as process {}, at {time}",
        plan.spec.name,
        std::process::id()
    );
    let shared = Arc::new(Shared::new(plan, sandboxes, Journal::new(history)));
    for text in untold {
        shared.journal.notice(text);
    }
    founder.set_nonblocking(true)?;
    let (founder, control) = (
        UnixStream::from_std(founder)?,
        UnixListener::from_std(control)?,
    );
    drop(entered);
    event_loop.block_on(async {
        let mut callers = JoinSet::new();
        callers.spawn(clients::hold(shared.clone(), founder, true));
        let outcome = tokio::select! {
            outcome = live(&shared, Held::new(claim, earlier), signals) => outcome,
            never = accept(control, &shared, &mut callers) => match never {},
        };
        shared.enter(Phase::Ended(Box::new(outcome)));
        tokio::time::timeout(FAREWELL, callers.join_all())
            .await
            .or_log("see every client off");
        notify::at_end(&shared).await;
    });
    event_loop.shutdown_background();
    Ok(())
}

/// What is settled before the event loop starts.
struct Claimed {
    claim: Claim,
    earlier: Option<Record>,
    control: net::UnixListener,
    history: History,
    /// The last run's notices that nobody saw.
    untold: Vec<String>,
    log: Dispatch,
}

impl Claimed {
    /// `None` if another process has the sandbox.
    fn take(plan: &Plan, sandboxes: &Sandboxes) -> Result<Option<Self>, Failure> {
        let Some(claim) = plan.folder().claim()? else {
            return Ok(None);
        };
        let folder = &claim.folder;
        let earlier = sandboxes.record(&claim)?;
        if let Some(record) = earlier
            .as_ref()
            .filter(|record| record.workspace != plan.workspace)
        {
            let (name, workspace) = (folder.name.clone(), record.workspace.clone());
            return Err(SandboxError::Elsewhere { name, workspace }.into());
        }
        let control = control::listen(folder).map_err(StoreError::from)?;
        let log = log::open(folder.log()).map_err(StoreError::from)?;
        let untold = match History::read(folder) {
            Err(StoreError::Damaged { .. }) => Vec::new(),
            history => history?.untold(),
        };
        let start = Start {
            pid: Some(std::process::id()),
            worktree: plan.workspace.clone(),
            git_dir: plan
                .repository
                .as_ref()
                .map(|repository| repository.git_dir().to_owned()),
            engine: plan.endpoint.name.clone(),
            image: plan.spec.image.clone(),
        };
        let history = History::begin(folder, start)?;
        Ok(Some(Self {
            claim,
            earlier,
            control,
            history,
            untold,
            log,
        }))
    }
}

/// Every way through leads to [`finish`].
async fn live(
    shared: &Arc<Shared>,
    mut held: Held,
    mut signals: JoinSet<Option<()>>,
) -> Result<control::Report, Failure> {
    let cause = tokio::select! {
        cause = run(shared, &mut held) => cause,
        () = shared.all_left() => Cause::AllLeft,
        () = shared.stop_due() => Cause::Stopped,
        Some(_) = signals.join_next() => Cause::Stopped,
    };
    finish(shared, held, cause).await
}

async fn run(shared: &Arc<Shared>, held: &mut Held) -> Cause {
    let running = match start(shared, held).await {
        Ok(running) => running,
        Err(failure) => return Cause::Failed(failure),
    };
    let (services, container) = (&running.services, held.container.as_mut());
    let ready = async {
        services.ready().await?;
        shared.enter(Phase::Running(running.clone()));
        std::future::pending().await
    };
    let serving = async {
        if let Some(container) = container {
            services.switch.serve(MAIN, container).await;
        }
    };
    tokio::select! {
        biased;
        () = serving => Cause::ChannelClosed,
        Err::<(), _>(failure) = ready => Cause::Failed(failure),
    }
}

async fn accept(
    control: UnixListener,
    shared: &Arc<Shared>,
    callers: &mut JoinSet<io::Result<()>>,
) -> std::convert::Infallible {
    loop {
        tokio::select! {
            accepted = control.accept() => match accepted.or_log("accept a call") {
                Some((caller, _)) => {
                    callers.spawn(clients::answer(shared.clone(), caller));
                }
                // Out of descriptors, until some connection closes.
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            },
            Some(Ok(answered)) = callers.join_next() => {
                answered.or_log("finish a call");
            }
        }
    }
}
