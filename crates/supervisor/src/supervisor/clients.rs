//! Answers calls on the control socket, and counts the clients that keep the sandbox alive.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Channel, Job, NotStarted, ToGuest};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::net::unix::WriteHalf;

use super::shared::{Phase, Running, Shared};
use super::{detached, prompt};
use crate::control::{Call, Leave, Reply, Report};
use crate::error::SandboxError;
use crate::state::{Event, State};

/// What commands get to end by themselves after `stop`.
const STOP_GRACE: Duration = Duration::from_secs(2);

pub(super) async fn answer(shared: Arc<Shared>, mut caller: UnixStream) -> io::Result<()> {
    let name = shared.plan.spec.name.clone();
    let reply = match message::receive(&mut caller, Author::Host).await {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Reply::Failed(
            SandboxError::OtherVersion {
                name,
                pid: Some(std::process::id()),
            }
            .into(),
        ),
        Err(error) => return Err(error),
        Ok(Call::Stop) => stop(&shared).await,
        Ok(Call::Join(_) | Call::Ping | Call::Network(..)) if shared.is_ending() => Reply::Retry,
        Ok(Call::Ping) => Reply::Done(Box::default()),
        Ok(Call::Join(Some(plan))) if let Some(difference) = shared.plan.difference(&plan) => {
            Reply::Failed(SandboxError::Busy { name, difference }.into())
        }
        Ok(Call::Join(plan)) => {
            shared.holders.send_modify(|count| *count += 1);
            return hold(shared, caller, plan.is_some()).await;
        }
        Ok(call) => match shared.running().await {
            Some(running) => return obey(&shared, &running, call, caller).await,
            None if matches!(call, Call::Sync | Call::Network(..) | Call::Send(_)) => Reply::Retry,
            None => return Ok(()),
        },
    };
    message::send(&mut caller, &reply).await
}

/// The calls that need the guest.
async fn obey(
    shared: &Shared,
    running: &Running,
    call: Call,
    mut caller: UnixStream,
) -> io::Result<()> {
    let reply = match call {
        Call::Guest(purpose) => return connect(running, caller, purpose).await,
        Call::Run(job) => {
            begin(shared, running, &job).await;
            return connect(running, caller, ToGuest::Start(job)).await;
        }
        Call::Exec(mut job) => {
            job.env = running
                .variables
                .get()
                .cloned()
                .into_iter()
                .flatten()
                .chain(job.env)
                .collect();
            return connect(running, caller, ToGuest::Start(job)).await;
        }
        Call::Service(member, mut purpose) => {
            let (Some(open), Some(service)) = (
                running.services.open(member).await,
                shared.plan.service(member),
            ) else {
                let reason = "that service's container has ended".into();
                return message::send(
                    &mut caller,
                    &cofferdam_wire::Event::NotStarted(NotStarted::Other { reason }),
                )
                .await;
            };
            if let ToGuest::Start(job) = &mut purpose {
                job.cwd.clone_from(&service.workdir);
            }
            return connect_to(&open.channel, running, caller, purpose).await;
        }
        Call::Send(text) => {
            let mut byte = [0];
            tokio::select! {
                sent = prompt::send(shared, running, &text) => sent.map(|()| Report::default()).map_err(Into::into).into(),
                // A caller that has given up must not have its prompt typed later.
                _ = caller.read(&mut byte) => return Ok(()),
            }
        }
        Call::Detach(mut job) => {
            log_start(&job);
            running.egress.conceal(&mut job);
            let Ok(_turn) = running.console_turn.try_lock() else {
                let reason = "it has a detached command already; choose another --name".into();
                return message::send(
                    &mut caller,
                    &Reply::Detached(Err(NotStarted::Other { reason })),
                )
                .await;
            };
            begin(shared, running, &job).await;
            running.git.push_home().await;
            return detached::run(shared, running, caller, job).await;
        }
        Call::Attach(purpose) => {
            let console = running
                .console
                .borrow()
                .clone()
                .ok_or(io::ErrorKind::NotFound)?;
            return console.serve(purpose, caller).await;
        }
        Call::Network(rules, ports) => {
            let Running {
                egress, channel, ..
            } = running;
            let changed = async {
                egress.allow(rules.clone(), channel).await?;
                running.services.allow(&rules).await;
                egress.publish(&ports, true, channel).await
            };
            let reply = changed.await.map_or_else(Reply::Failed, Reply::Ports);
            shared.journal.flush().await;
            reply
        }
        Call::Sync => sync(shared, running).await,
        Call::Join(_) | Call::Ping | Call::Stop => Reply::Retry,
    };
    message::send(&mut caller, &reply).await
}

async fn sync(shared: &Shared, running: &Running) -> Reply {
    let synced = running
        .git
        .sync()
        .await
        .inspect_err(|failure| failure.log());
    synced
        .map_err(|failure| failure.with_log(&shared.plan.folder().log()))
        .into()
}

async fn connect(running: &Running, caller: UnixStream, purpose: ToGuest) -> io::Result<()> {
    connect_to(&running.channel, running, caller, purpose).await
}

async fn connect_to(
    channel: &Channel,
    running: &Running,
    mut caller: UnixStream,
    mut purpose: ToGuest,
) -> io::Result<()> {
    if let ToGuest::Start(job) = &mut purpose {
        log_start(job);
        running.egress.conceal(job);
        running.git.push_home().await;
    }
    let mut stream = channel.open(&purpose).await?;
    // Either end may close its stream at any time.
    let _ = tokio::io::copy_bidirectional(&mut caller, &mut stream).await;
    Ok(())
}

/// Arguments and variables are the user's, and may hold secrets.
fn log_start(job: &Job) {
    if let Some((program, args)) = job.argv.split_first() {
        tracing::debug!(
            "run {} inside, with {} arguments",
            program.display(),
            args.len()
        );
    }
}

async fn stop(shared: &Shared) -> Reply {
    tracing::debug!("asked to stop");
    shared.stop_waits.store(true, Ordering::Relaxed);
    if !shared.is_ending() {
        shared.journal.record(Event::Stopped);
    }
    if let Phase::Running(running) = shared.phase() {
        let willingly = async {
            running
                .channel
                .open(&ToGuest::Dismiss)
                .await
                .or_log("ask the commands to end");
            shared.all_left().await;
        };
        tokio::time::timeout(STOP_GRACE, willingly)
            .await
            .or_log("wait for the commands to end");
    }
    shared.stopping.send_replace(true);
    shared.ended().await.into()
}

/// Notes that a command of `run` starts.
async fn begin(shared: &Shared, running: &Running, job: &Job) {
    if running.variables.set(job.env.clone()).is_ok() && !shared.plan.reports_state {
        shared.journal.set_state(State::Working);
        shared.journal.flush().await;
    }
}

/// Serves a client that has been counted, until it leaves or the sandbox ends.
pub(super) async fn hold(
    shared: Arc<Shared>,
    mut client: UnixStream,
    is_run: bool,
) -> io::Result<()> {
    shared.audience.fetch_add(1, Ordering::Relaxed);
    let (mut from, mut to) = client.split();
    // How many notices it has had, once it has joined.
    let mut told = None;
    let left: io::Result<Leave> = tokio::select! {
        left = message::receive(&mut from, Author::Host) => left,
        Err(gone) = attend(&shared, &mut to, &mut told, is_run) => Err(gone),
        _ = shared.ended() => Ok(Leave { status: None }),
    };
    match &left {
        Ok(Leave { status: None }) => {}
        Ok(Leave { status }) => shared.journal.record(Event::Exited { status: *status }),
        Err(_) => {
            shared.audience.fetch_sub(1, Ordering::Relaxed);
        }
    }
    shared.holders.send_modify(|count| *count -= 1);
    if left.is_err() {
        tracing::debug!("a client has gone");
        return Ok(());
    }
    let reply = match shared.phase() {
        Phase::Running(running) if !shared.is_ending() => {
            shared.audience.fetch_sub(1, Ordering::Relaxed);
            shared.journal.flush().await;
            sync(&shared, &running).await
        }
        _ => match shared.ended().await {
            Ok(_) if told.is_none() => Reply::Failed(SandboxError::Stopped.into()),
            outcome => outcome.into(),
        },
    };
    let unsent = shared.journal.notices().borrow()[told.unwrap_or(0)..].to_vec();
    for text in unsent {
        message::send(&mut to, &Reply::Notice(text)).await?;
    }
    message::send(&mut to, &reply).await
}

/// Lets the client in once commands may run, and then passes notices on.
async fn attend(
    shared: &Shared,
    client: &mut WriteHalf<'_>,
    told: &mut Option<usize>,
    is_run: bool,
) -> io::Result<()> {
    let Some(running) = shared.running().await else {
        return Ok(());
    };
    let mut all = shared.journal.notices();
    let (detached, notices) = (
        running.console.borrow().is_some(),
        all.borrow_and_update().clone(),
    );
    let mut count = notices.len();
    if is_run && count > 0 {
        shared.journal.record(Event::Told);
    }
    *told = Some(count);
    let paste = shared.plan.paste.clone();
    message::send(
        client,
        &Reply::Joined {
            detached,
            notices,
            paste,
        },
    )
    .await?;
    while all.changed().await.is_ok() {
        let fresh = all.borrow_and_update()[count..].to_vec();
        for text in fresh {
            message::send(client, &Reply::Notice(text)).await?;
            count += 1;
            *told = Some(count);
        }
    }
    Ok(())
}
