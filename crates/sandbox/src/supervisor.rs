//! The process that owns one running sandbox: its container, channel, broker and git sync.
//!
//! `run` starts it, and is then its client like any later command. It ends with its last client,
//! however that one ends, so even a killed `run` leaves its commits on the host and no container.

mod boot;
mod callbacks;
mod clients;
mod console;
mod screen;
mod witness;

use std::io;
use std::os::fd::AsFd;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_runtime::Engine;
use cofferdam_trust::WritePeriod;
use cofferdam_wire::message::{self, Author};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use self::boot::Booted;
use self::callbacks::Callbacks;
use self::clients::Clients;
pub(crate) use self::clients::Notices;
use crate::control::{self, CutShort, Reply, Report};
use crate::network::Egress;
use crate::plan::Kept;
use crate::relay::Relay;
use crate::state::{Claim, Record, SandboxFolder};
use crate::status::Stored;
use crate::{Plan, SandboxError, State, container, guest_binary, host_command, manage};

/// How long clients get to take their last reply and output.
const FAREWELL: Duration = Duration::from_secs(2);

/// The supervisor's `main`. Stdin is a socket to its first client, which sends the plan.
pub fn supervise() -> Result<(), SandboxError> {
    // Signals for the client's terminal or process group are not for us.
    let _ = rustix::process::setsid();
    let founder = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    serve(founder, &[SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt()])
}

/// Supervises the sandbox whose plan `founder` sends. Any of `endings` ends it.
pub(crate) fn serve(
    founder: std::os::unix::net::UnixStream,
    endings: &[SignalKind],
) -> Result<(), SandboxError> {
    let plan: Plan = message::receive_blocking(&founder, Author::Host)?;
    founder.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(async {
        let mut founder = UnixStream::from_std(founder)?;
        let mut signalled = JoinSet::new();
        for kind in endings {
            let mut ending = signal(*kind)?;
            signalled.spawn(async move { ending.recv().await });
        }
        match Supervisor::start(plan).await {
            Ok(Some(supervisor)) => {
                supervisor.serve(founder, signalled).await;
                Ok(())
            }
            Ok(None) => message::send(&mut founder, &Reply::Retry).await,
            Err(failure) => message::send(&mut founder, &Reply::Failed(failure)).await,
        }
    });
    runtime.shutdown_background();
    Ok(ended?)
}

struct Supervisor {
    exposed: WritePeriod,
    claim: Claim,
    record: Record,
    control: UnixListener,
    booted: Booted,
    clients: Arc<Clients>,
    callbacks: Callbacks,
}

impl Supervisor {
    /// `None` if another process has the sandbox.
    async fn start(plan: Plan) -> Result<Option<Self>, Failure> {
        let Some(claim) = SandboxFolder::new(&plan.folders, &plan.name).claim()? else { return Ok(None) };
        let control = control::listen(&claim.folder).map_err(SandboxError::from)?;
        let earlier = claim.folder.record()?;
        if let Some(Record { workspace, .. }) =
            earlier.as_ref().filter(|record| record.workspace != plan.workspace)
        {
            return Err(SandboxError::Elsewhere { name: plan.name, workspace: workspace.clone() }.into());
        }
        let writable = plan.mounts.iter().filter_map(|mount| match mount {
            cofferdam_runtime::Mount::Bind { source, read_only: false, .. } => Some(source),
            _ => None,
        });
        let writable = writable.chain([&plan.workspace]).cloned().collect();
        let exposed = WritePeriod::begin(&plan.folders, writable).map_err(SandboxError::from)?;
        match launch(plan, &claim, earlier.as_ref()).await {
            Ok((record, booted, clients, callbacks)) => {
                Ok(Some(Self { exposed, claim, record, control, booted, clients, callbacks }))
            }
            Err(failure) => {
                let _ = exposed.end();
                // A first start that failed leaves nothing behind. Its own failure is the one to tell.
                let _ = earlier.is_none().then(|| manage::discard(claim));
                Err(failure)
            }
        }
    }

    async fn serve(self, founder: UnixStream, mut signalled: JoinSet<Option<()>>) {
        let Self { exposed, claim, record, control, mut booted, clients, callbacks } = self;
        let mut callers = JoinSet::new();
        callers.spawn(clients.clone().hold(founder));
        let cut_short = loop {
            tokio::select! {
                Ok((connection, _)) = control.accept() => drop(callers.spawn(clients.clone().answer(connection))),
                Some(_) = callers.join_next() => {}
                stream = booted.incoming.next() => match stream {
                    Some(stream) => drop(tokio::spawn(clients.egress.clone().serve(stream))),
                    None => break None,
                },
                () = clients.all_left() => break None,
                () = clients.stop_due() => break Some(CutShort::Killed),
                Some(_) = signalled.join_next() => break Some(CutShort::Killed),
            }
        };
        drop(control);
        let report = close(booted, exposed, &clients, callbacks).await.and_then(|(ending, report)| {
            clients.update_status(|status| status.state = State::Exited);
            store(claim, record)?;
            Ok(Report { cut_short: cut_short.or(Some(ending)), ..report })
        });
        clients.end(report);
        let _ = tokio::time::timeout(FAREWELL, callers.join_all()).await;
    }
}

async fn launch(
    plan: Plan,
    claim: &Claim,
    earlier: Option<&Record>,
) -> Result<(Record, Booted, Arc<Clients>, Callbacks), Failure> {
    let engine = Engine::find(Some(plan.engine))?;
    let status = Stored::starting(&plan);
    status.save(&claim.folder)?;
    let notices = Notices::default();
    manage::sweep_throwaways(&plan.folders, &plan.workspace).into_iter().for_each(|text| notices.send(text));
    earlier.map(manage::stop_leftover).transpose()?;
    guest_binary::install(&plan.folders)?;
    let relay = furnish(&claim.folder, &plan).map_err(SandboxError::from)?;
    let egress = Egress::new(&plan, notices.clone()).await?;
    let (prepared, git_mounts) = crate::git::prepare(&plan)?;

    let container = container::describe(&plan, git_mounts);
    let name = container::name_of(&plan, &container)?;
    let reusable = earlier
        .is_some_and(|record| record.container.as_ref() == Some(&name) && record.engine == plan.engine);
    earlier.filter(|_| !reusable).map(manage::remove_container).transpose()?;
    let record = Record {
        workspace: plan.workspace.clone(),
        kept: plan.kept,
        engine: plan.engine,
        container: Some(name.clone()),
        running: true,
    };
    claim.save(&record)?;

    let target = boot::Target { engine, folder: &claim.folder, container: &container, name: &name };
    let mut setup = container::with_hooks(egress.setup(&container), &plan);
    egress.conceal_project(&mut setup.project);
    let booted = boot::boot(target, reusable, setup).await?;
    let git = prepared.watch(notices.clone())?;
    let owner = git.clone();
    egress
        .attach(&booted.channel, Box::new(move |creating| Box::pin(owner.clone().pushable(creating))))
        .await?;
    let clients = Arc::new(Clients::new(plan, booted.channel.clone(), egress, git, notices, status));
    let callbacks = Callbacks::start(&clients, relay);
    Ok((record, booted, clients, callbacks))
}

/// Makes what is mounted from the sandbox's folder.
fn furnish(folder: &SandboxFolder, plan: &Plan) -> io::Result<Relay> {
    fs_err::create_dir_all(folder.home())?;
    let _ = std::fs::remove_file(folder.console_log());
    host_command::write_stubs(folder, &plan.hooks.host_commands)?;
    Relay::open(folder, &plan.hooks.relays)
}

/// Ends the container, and does the last sync. If that fails, everything is kept for `cofferdam sync`.
async fn close(
    mut booted: Booted,
    exposed: WritePeriod,
    clients: &Clients,
    callbacks: Callbacks,
) -> Result<(CutShort, Report), Failure> {
    let witness = std::mem::take(&mut booted.witness);
    let mut ending = pin!(booted.end());
    let ended = tokio::select! {
        ended = &mut ending => Some(ended?),
        () = witness.emptied() => None,
    };
    // If this fails, the period stays open until it is next read, which errs on the safe side.
    let _ = exposed.end();
    // Nothing runs inside any more, so the sync need not wait for the engine to clean up.
    let cleaned = async { if let Some(ended) = ended { Ok(ended) } else { ending.await } };
    let (ended, report) = tokio::join!(cleaned, last_sync(clients, callbacks));
    Ok((ended?, report?))
}

async fn last_sync(clients: &Clients, callbacks: Callbacks) -> Result<Report, Failure> {
    let last_relay = callbacks.stop().await;
    let mut report = clients.git.finish().await?;
    for fault in last_relay() {
        (report.text, report.urgent) = (format!("{fault}\n{}", report.text), true);
    }
    clients.console_ended().await;
    Ok(report)
}

fn store(claim: Claim, record: Record) -> Result<(), Failure> {
    match record.kept {
        Kept::All => claim.save(&Record { running: false, ..record })?,
        Kept::Home => claim.save(&Record { running: false, container: None, ..record })?,
        Kept::Nothing => manage::delete(claim)?,
    }
    Ok(())
}
