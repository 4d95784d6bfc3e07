//! The one way that a supervisor ends, from whichever phase.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_runtime::{Attached, Description, Exit, Runtime, Started};

use super::callbacks::Callbacks;
use super::copying;
use super::shared::{Phase, Running, Shared};
use super::start::Held;
use crate::control::{CutShort, Report};
use crate::manage::Sandboxes;
use crate::off_loop::off_loop;
use crate::state::{Attention, Claim, Concern, Event, Kept, Record, State};

pub(super) enum Cause {
    AllLeft,
    /// By `stop`, or a signal.
    Stopped,
    ChannelClosed,
    /// It did not start.
    Failed(Failure),
}

/// If the last sync fails, everything is kept for `cofferdam sync`.
pub(super) async fn finish(
    shared: &Shared,
    mut held: Held,
    cause: Cause,
) -> Result<Report, Failure> {
    shared.enter(Phase::Ending);
    drop(held.writing.write().await);
    let (ran, first) = (held.running.is_some(), held.earlier.is_none());
    // A service may have kept the commands from running.
    let has_commands = !matches!(cause, Cause::Failed(_));
    let lasting = Vec::from_iter(
        shared
            .plan
            .members()
            .skip(1)
            .map(|it| shared.plan.spec_of(it)),
    );
    let lasting = Vec::from_iter(
        lasting
            .into_iter()
            .filter(|it| it.kept)
            .filter_map(|it| Some(it.side?.name)),
    );
    let keeps_container = held
        .description
        .as_ref()
        .is_some_and(|(_, description)| description.kept);
    if matches!(cause, Cause::Stopped | Cause::ChannelClosed) {
        shared.journal.record(Event::Stopped);
    }
    let closed = close(shared, &mut held).await;
    let missing = closed.as_ref().map_or_else(
        |failure| ran.then(|| failure.message.clone()),
        Report::missing,
    );
    shared
        .journal
        .relieve(|it| matches!(it.kind, Concern::Sync | Concern::Unreachable));
    if let Some(why) = missing {
        shared.journal.raise(Attention::new(Concern::Sync, why));
    }
    let is_synced = closed.is_ok();
    let outcome = match cause {
        Cause::Failed(failure) => Err(failure),
        Cause::Stopped => closed.map(|report| Report {
            cut_short: Some(CutShort::Killed),
            ..report
        }),
        Cause::AllLeft | Cause::ChannelClosed => closed,
    };
    record(shared, &outcome).await;

    let (sandboxes, claim, failed) = (shared.sandboxes.clone(), held.claim, outcome.is_err());
    let stored = off_loop(move || match (ran, failed) {
        (true, true) if has_commands || !is_synced => Ok(()),
        (true, _) => store(&sandboxes, &claim, keeps_container, &lasting),
        // Its own failure is the one to tell.
        (false, _) => {
            abandon(&sandboxes, &claim, first, failed).unwrap_or_else(|failure| failure.log());
            Ok(())
        }
    });
    let stored = stored.await.inspect_err(Failure::log);
    let folder = shared.plan.folder();
    let log = if folder.log().exists() {
        folder.log()
    } else {
        folder.remains().log()
    };
    outcome
        .and_then(|report| stored.map(|()| report))
        .map_err(|failure| failure.with_log(&log))
}

/// Ends the container, if there is one, and does the last sync, if commands could run.
async fn close(shared: &Shared, held: &mut Held) -> Result<Report, Failure> {
    copying::before_exit(shared, held).await;
    let copied = held.description.clone().filter(|_| shared.plan.spec.copied);
    let is_copied = copied.is_some();
    let (period, running) = (held.period.clone(), held.running.take());
    let services = held.services.take();
    // They may write to the workspace too. They stop while the sandbox's own container does.
    let services = tokio::spawn(async move {
        if let Some(services) = services {
            services.end().await;
        }
    });
    let emptied = async {
        services.await.or_log("end the services");
        let git = running.as_ref().map(|(it, _)| it.git.clone());
        if let Some(container) = copied {
            copying::after_exit(shared, git, container).await?;
        }
        // If this fails, the period stays open until it is next read, which errs on the safe side.
        off_loop(move || {
            period
                .blocking_lock()
                .take()?
                .end()
                .or_log("note the end of the run")
        })
        .await;
        match running {
            Some((running, callbacks)) => last_sync(&running, callbacks).await,
            None => Ok(Report::default()),
        }
    };
    let Some((started, (runtime, description))) =
        held.container.take().zip(held.description.take())
    else {
        return emptied.await;
    };
    let Started {
        incoming,
        first_process,
        attached,
        ..
    } = started;
    drop(incoming);
    let mut exit = pin!(exit(attached, runtime, description));
    let (cut_short, report) = tokio::select! {
        cut_short = &mut exit => match cut_short {
            // A runtime that is out of reach ends the container by the lease.
            Err(failure) if is_copied => (CutShort::Lost(failure.message), emptied.await),
            cut_short => (cut_short?, emptied.await),
        },
        // Nothing runs inside any more, so the sync need not wait for the runtime to clean up.
        () = first_process.emptied(), if !is_copied => {
            let (cut_short, report) = tokio::join!(exit, emptied);
            (cut_short?, report)
        }
    };
    Ok(Report {
        cut_short: Some(cut_short),
        ..report?
    })
}

/// Returns once nothing in the container runs. The result is for any command that was still
/// running.
async fn exit(
    attached: Attached,
    runtime: Arc<dyn Runtime>,
    description: Description,
) -> Result<CutShort, Failure> {
    let exit = attached.exit().await;
    tracing::debug!("the container has ended");
    match exit {
        Exit::Killed => Ok(CutShort::Killed),
        Exit::Ended(words) => Ok(CutShort::Lost(words)),
        Exit::Unknown(words) => {
            tracing::debug!("the runtime's command failed: {words}");
            off_loop(move || runtime.stop(&description.container)).await?;
            Ok(CutShort::Lost(words))
        }
    }
}

async fn last_sync(running: &Running, callbacks: Callbacks) -> Result<Report, Failure> {
    let last_relay = callbacks.stop().await;
    let mut report = running.git.finish().await?;
    for fault in off_loop(last_relay).await {
        report.warn(&fault);
    }
    drop(running.console_turn.lock().await);
    Ok(report)
}

/// What no client is there to show becomes a notice, which waits for the user's next command.
async fn record(shared: &Shared, outcome: &Result<Report, Failure>) {
    let journal = &shared.journal;
    let (event, news) = match outcome {
        Ok(Report { text, urgent, .. }) => (
            Event::Synced {
                summary: text.clone(),
            },
            urgent.then(|| text.clone()),
        ),
        Err(failure) => {
            failure.log();
            let (code, message) = (failure.code.to_string(), failure.message.clone());
            (
                Event::Failed { code, message },
                Some(failure.message.clone()),
            )
        }
    };
    journal.record(event);
    if shared.audience.load(Ordering::Relaxed) > 0 {
        journal.record(Event::Told);
    } else if let Some(text) = news.filter(|_| !shared.stop_waits.load(Ordering::Relaxed)) {
        journal.record(Event::Notice {
            text: text.trim_end().to_owned(),
        });
    }
    journal.set_state(State::Exited);
    journal.flush().await;
}

/// `lasting` names the services whose containers are kept.
fn store(
    sandboxes: &Sandboxes,
    claim: &Claim,
    keeps_container: bool,
    lasting: &[String],
) -> Result<(), Failure> {
    match claim.folder.record()? {
        Some(mut record) if record.kept != Kept::Nothing => {
            record.services.retain(|name, _| lasting.contains(name));
            let container = record.container.clone().filter(|_| keeps_container);
            Ok(claim.save(&Record {
                running: false,
                container,
                ..record
            })?)
        }
        Some(record) => {
            sandboxes.remove_volumes(claim, &record)?;
            Sandboxes::delete(claim, false)
        }
        // It was lost during the run, and the next command makes it anew.
        None => Ok(()),
    }
}

/// No command has run. A sandbox that had never started leaves nothing behind, but a failure's log.
fn abandon(sandboxes: &Sandboxes, claim: &Claim, first: bool, failed: bool) -> Result<(), Failure> {
    if first {
        sandboxes.discard(claim, failed)?
    } else {
        sandboxes.recover(claim)?
    };
    Ok(())
}
