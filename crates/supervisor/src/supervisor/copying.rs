//! The steps that a copied workspace adds to a supervisor's start and end.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_git::Isolation;
use cofferdam_runtime::{Description, Runtime};
use cofferdam_wire::{Channel, Setup, Transport};
use tokio::sync::watch;
use tokio::time::timeout;

use super::shared::Shared;
use super::start::Held;
use super::walls::hold;
use crate::copy::{Away, Copy};
use crate::error::SandboxError;
use crate::git::Git;
use crate::journal::Journal;
use crate::off_loop::off_loop;
use crate::plan::Plan;
use crate::state::{Attention, Concern};

/// A shorter cut is not worth a word.
const BRIEF: Duration = Duration::from_secs(3);

/// Adds to `setup` what the guest must make in place of mounts.
pub(super) fn plan(plan: &Plan, description: &Description, setup: &mut Setup) -> Option<Away> {
    let away = plan.spec.copied.then(|| Away::new(plan, description))?;
    setup.copy = away.layout.setup.clone();
    Some(away)
}

/// Starts the sync. A workspace that is not mounted is copied in first.
pub(super) async fn watch(
    shared: &Shared,
    held: &mut Held,
    (away, transport): (Option<Away>, Transport),
    channel: &Channel,
    mut isolations: Vec<Isolation>,
) -> Result<Git, Failure> {
    let Shared { plan, journal, .. } = shared;
    let Some(away) = away else {
        return Ok(Git::watch(plan, isolations, transport, journal));
    };
    if let Some(cuts) = held.container.as_ref().and_then(|it| it.attached.cuts()) {
        tokio::spawn(follow_cuts(journal.clone(), cuts));
    }
    let given = Copy::give(&away, channel, journal).await;
    let (copy, woken) = given.map_err(|why| SandboxError::NotStarted {
        why: format!("cannot copy the workspace in: {why}"),
    })?;
    held.copy = Some(copy.clone());
    held.write("note that work may be away", move || away.save())
        .await?;
    for isolation in &mut isolations {
        isolation.replicate(&(Arc::new(copy.clone()) as _));
    }
    // It is this process that writes the private git dirs, so the kernel tells of it.
    let git = Git::watch(plan, isolations, Transport::Socket, journal);
    Ok(git.with_copy(copy, woken, !plan.bridges.relays.is_empty()))
}

/// Brings all back while the guest is there. If that fails, [`after_exit`] tries again.
pub(super) async fn before_exit(shared: &Shared, held: &Held) {
    let Some(copy) = held.copy.clone() else {
        return;
    };
    if let Some((running, _)) = &held.running
        && let Some(commands) = hold(&running.channel).await.or_log("hold the commands")
    {
        // They are never to go on.
        std::mem::forget(commands);
        let (copy, git, folder) = (copy.clone(), running.git.clone(), shared.plan.folder());
        let brought = off_loop(move || {
            copy.finish(&|| git.sync_quietly())?;
            Away::clear(&folder).map_err(std::io::Error::other)
        });
        brought.await.or_log("copy the workspace back");
    }
    copy.end();
}

/// The container has ended. After a failure it stays, and so does git's last sync, for `sync`.
pub(super) async fn after_exit(
    shared: &Shared,
    git: Option<Git>,
    (runtime, description): (Arc<dyn Runtime>, Description),
) -> Result<(), Failure> {
    let journal = shared.journal.clone();
    let (sandboxes, folder) = (shared.sandboxes.clone(), shared.plan.folder());
    off_loop(move || {
        let told = Away::fetch(sandboxes.connect, &sandboxes.folders, &folder);
        let told = told.inspect_err(|_| git.iter().for_each(Git::sync_quietly))?;
        told.into_iter().for_each(|it| journal.notice(it));
        if !description.kept {
            runtime.remove(&description.container)?;
        }
        Ok(())
    })
    .await
}

/// Tells of a cut that lasts.
async fn follow_cuts(journal: Journal, mut cuts: watch::Receiver<Option<Duration>>) {
    while let Ok(Some(lease)) = cuts.wait_for(Option::is_some).await.map(|it| *it) {
        let mut back = pin!(async { cuts.wait_for(Option::is_none).await.is_ok() });
        match timeout(BRIEF, &mut back).await {
            Ok(true) => continue,
            Ok(false) => break,
            Err(_) => {}
        }
        let text = format!(
            "the connection to the sandbox is cut; it waits for up to {} s",
            lease.as_secs()
        );
        journal.raise(Attention::new(Concern::Sync, &text));
        journal.notice(text);
        if !back.await {
            break;
        }
        journal.relieve(|it| it.kind == Concern::Sync);
        journal.notice("the connection to the sandbox is back".into());
    }
}
