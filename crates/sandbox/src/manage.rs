//! Works on a sandbox from outside: recovers it after a crash, and removes it.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use cofferdam_diagnostic::Failure;
use cofferdam_runtime::{Engine, EngineError};

use crate::control::{self, Call, Reply, Report};
use crate::plan::Kept;
use crate::state::{self, Claim, Record, SandboxFolder};
use crate::{Folders, Name, SandboxError, git};

/// How long a sandbox may be held by a process that does not answer, such as one that is ending it.
const PATIENCE: Duration = Duration::from_secs(120);

/// Calls `attempt` until it gives a result.
pub(crate) fn persist<T>(
    name: &Name,
    mut attempt: impl FnMut() -> Result<Option<T>, Failure>,
) -> Result<T, Failure> {
    let mut first_miss = None;
    loop {
        if let Some(result) = attempt()? {
            return Ok(result);
        }
        if first_miss.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return Err(SandboxError::Running { name: name.clone() }.into());
        }
        thread::sleep(Duration::from_millis(25));
    }
}

enum Reached {
    /// Its supervisor has answered the call.
    Live(Box<Report>),
    Idle(Claim),
}

fn reach(folder: &SandboxFolder, call: &Call) -> Result<Option<Reached>, Failure> {
    persist(&folder.name, || {
        if !folder.path().exists() {
            return Ok(Some(None));
        }
        if let Some(claim) = folder.claim()? {
            return Ok(Some(Some(Reached::Idle(claim))));
        }
        match control::call(folder, call).and_then(|connection| control::reply(&connection)) {
            Ok(Reply::Done(report)) => Ok(Some(Some(Reached::Live(report)))),
            Ok(Reply::Failed(failure)) => Err(failure),
            _ => Ok(None),
        }
    })
}

/// Brings the host up to date with this sandbox, and with the throwaway ones of the same workspace.
pub fn sync(folders: &Folders, name: &Name) -> Result<Vec<(Name, Report)>, Failure> {
    state::make_private_state(folders)?;
    let related = |folder: &SandboxFolder| folder.name == *name || folder.name.is_throwaway_of(name);
    let mut reports = Vec::new();
    for folder in SandboxFolder::all(folders).into_iter().filter(related) {
        match reach(&folder, &Call::Sync)? {
            Some(Reached::Live(report)) => reports.push((folder.name, *report)),
            Some(Reached::Idle(claim)) => reports.push((folder.name, recover(claim)?)),
            None => {}
        }
    }
    Ok(reports)
}

/// Ends a sandbox's commands, and returns when its work is on the host. `None` if there is no such sandbox.
pub fn stop(folders: &Folders, name: &Name) -> Result<Option<Report>, Failure> {
    state::make_private_state(folders)?;
    match reach(&SandboxFolder::new(folders, name), &Call::Stop)? {
        Some(Reached::Live(report)) => Ok(Some(*report)),
        Some(Reached::Idle(claim)) => recover(claim).map(Some),
        None => Ok(None),
    }
}

/// Removes a sandbox's container and home, once its work is on the host. `None` if there is no such sandbox.
pub fn remove(folders: &Folders, name: &Name) -> Result<Option<Report>, Failure> {
    state::make_private_state(folders)?;
    match reach(&SandboxFolder::new(folders, name), &Call::Sync)? {
        Some(Reached::Live(_)) => Err(SandboxError::Running { name: name.clone() }.into()),
        Some(Reached::Idle(claim)) => discard(claim).map(Some),
        None => Ok(None),
    }
}

/// Recovers and removes what `--rm` runs left when their supervisors died. Returns what to tell the user.
pub(crate) fn sweep_throwaways(folders: &Folders, workspace: &Path) -> Vec<String> {
    let kept = Name::of_workspace(workspace);
    SandboxFolder::all(folders)
        .into_iter()
        // One with no record yet is just starting.
        .filter(|folder| folder.name.is_throwaway_of(&kept) && matches!(folder.record(), Ok(Some(_))))
        .filter_map(|folder| match recover(folder.claim().ok()??) {
            Ok(report) => report.urgent.then_some(report.text),
            Err(failure) => Some(format!("{} has work that is not synced: {}", folder.name, failure.message)),
        })
        .collect()
}

/// Does what the supervisor would have done at its end.
fn recover(claim: Claim) -> Result<Report, Failure> {
    match claim.folder.record()? {
        Some(record) if record.kept != Kept::Nothing => {
            stop_leftover(&record)?;
            let report = git::recover(&claim.folder)?;
            claim.save(&Record { running: false, ..record })?;
            Ok(report)
        }
        _ => discard(claim),
    }
}

pub(crate) fn discard(claim: Claim) -> Result<Report, Failure> {
    claim.folder.record()?.as_ref().map(remove_container).transpose()?;
    let report = git::recover(&claim.folder)?;
    delete(claim)?;
    Ok(report)
}

/// Deletes the folder of a sandbox whose container is gone, unless it holds unsynced work.
pub(crate) fn delete(claim: Claim) -> Result<(), Failure> {
    git::forget(&claim.folder)?;
    Ok(claim.delete()?)
}

/// A dead supervisor's container ends by itself, but may not have yet.
pub(crate) fn stop_leftover(record: &Record) -> Result<(), EngineError> {
    let Some(name) = record.container.as_ref().filter(|_| record.running) else { return Ok(()) };
    match Engine::find(Some(record.engine)).and_then(|engine| engine.stop_container(name)) {
        // Commits can be recovered without an engine.
        Err(EngineError::Down { .. } | EngineError::Missing { .. }) => Ok(()),
        stopped => stopped,
    }
}

pub(crate) fn remove_container(record: &Record) -> Result<(), EngineError> {
    record.container.as_ref().map_or(Ok(()), |name| Engine::find(Some(record.engine))?.remove_container(name))
}
