//! Runs a command whose terminal the supervisor holds.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_wire::{Job, message};
use tokio::net::UnixStream;

use super::shared::{Running, Shared};
use crate::console::Console;
use crate::control::Reply;
use crate::state::{Event, State};

/// A command that fails within this time has not started, as its user sees it.
const PROBATION: Duration = Duration::from_millis(500);
/// An agent may take this long to read its options. One that draws its prompt or reports has done so.
const AGENT_PROBATION: Duration = Duration::from_secs(8);

/// The command keeps the sandbox alive for as long as it runs.
pub(super) async fn run(
    shared: &Shared,
    running: &Running,
    mut caller: UnixStream,
    job: Job,
) -> io::Result<()> {
    let logs = shared.plan.folder().console_logs();
    let (console, command) =
        match Console::start(&running.channel, job, logs, shared.journal.clone()).await? {
            Ok((console, command)) => (Arc::new(console), command),
            Err(why) => return message::send(&mut caller, &Reply::Detached(Err(why))).await,
        };
    shared.holders.send_modify(|count| *count += 1);
    running.console.send_replace(Some(console.clone()));
    let mut driven = pin!(console.drive(command));
    let early = tokio::select! {
        status = &mut driven => Some(status),
        () = probation(shared, &console) => None,
    };
    let failed = early.flatten().filter(|status| *status != 0);
    message::send(&mut caller, &Reply::Detached(Ok(failed)))
        .await
        .or_log("say that the command has started");
    let status = match early {
        Some(status) => status,
        None => driven.await,
    };
    shared.journal.record(Event::Exited { status });
    shared
        .ended_unseen
        .store(failed.is_none() && !console.is_watched(), Ordering::Relaxed);
    shared.holders.send_modify(|count| *count -= 1);
    Ok(())
}

async fn probation(shared: &Shared, console: &Console) {
    tokio::time::sleep(PROBATION).await;
    let is_up = async {
        while shared.journal.state() == State::Starting && !console.picture().await.1 {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    tokio::time::timeout(AGENT_PROBATION, is_up)
        .await
        .or_log("see the agent start");
}
