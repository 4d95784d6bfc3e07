//! Works on sandboxes from outside: syncs, stops and removes them, also after a crash.

mod network;
mod news;
mod prune;
mod record;
mod status;
mod steer;

use std::path::{Path, PathBuf};

use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_runtime::{Connect, EngineError};
use cofferdam_spec::Name;
use cofferdam_spec::service::volumes_of;
use cofferdam_store::{Folders, StoreError, make_private};

pub use self::prune::Leftover;
use crate::control::{self, Call, Reply, Report};
use crate::copy::Away;
use crate::error::SandboxError;
use crate::state::{Claim, History, Kept, Packages, Record, SandboxFolder};

/// All of one user's sandboxes.
#[derive(Clone)]
pub struct Sandboxes {
    pub folders: Folders,
    pub connect: Connect,
}

enum Reached {
    /// Its supervisor has answered the call.
    Live(Reply),
    Idle(Claim),
    Absent,
}

impl Sandboxes {
    pub fn new(folders: Folders) -> Self {
        Self {
            folders,
            connect: cofferdam_runtime::connect,
        }
    }

    /// The folder that is the sandbox's home. Its commands can change it at any time.
    /// Holds the content of the workspace's folders that are the sandbox's own.
    pub fn private_folders(&self, name: &Name) -> PathBuf {
        self.folder(name).path().join("private")
    }

    pub fn login(&self, name: &Name) -> PathBuf {
        self.folder(name).login()
    }

    pub fn home(&self, name: &Name) -> PathBuf {
        self.folder(name).home()
    }

    /// Where the sandbox's state says what has been put in its home.
    pub fn home_record(&self, name: &Name) -> PathBuf {
        self.folder(name).path().join("placed.json")
    }

    /// The distribution's packages that its commands have had installed.
    pub fn packages(&self, name: &Name) -> Result<Vec<String>, StoreError> {
        Ok(Vec::from_iter(Packages::load(&self.folder(name))?.names))
    }

    pub(crate) fn folder(&self, name: &Name) -> SandboxFolder {
        SandboxFolder::new(&self.folders, name)
    }

    pub(crate) fn make_private(&self) -> Result<(), StoreError> {
        make_private(&self.folders.state)?;
        make_private(&self.folders.sandboxes())
    }

    fn reach(&self, name: &Name, call: &Call) -> Result<Reached, Failure> {
        self.make_private()?;
        let folder = self.folder(name);
        control::retry(&folder, || {
            if !folder.path().exists() {
                return Ok(Some(Reached::Absent));
            }
            match folder.claim()? {
                Some(claim) => Ok(Some(Reached::Idle(claim))),
                None => Ok(control::ask(&folder, call)?.map(|(reply, _)| Reached::Live(reply))),
            }
        })
    }

    fn report(&self, name: &Name, call: &Call) -> Result<Option<Report>, Failure> {
        match self.reach(name, call)? {
            Reached::Live(Reply::Done(report)) => Ok(Some(*report)),
            Reached::Idle(claim) => {
                let report = self.recover(&claim)?;
                let noted =
                    History::read(&claim.folder).and_then(|mut it| it.note_sync(report.missing()));
                noted.or_log("record the sync");
                Ok(Some(report))
            }
            Reached::Live(_) | Reached::Absent => Ok(None),
        }
    }

    /// Brings the host up to date with this sandbox, and with the throwaway ones of the same
    /// workspace.
    pub fn sync(&self, name: &Name) -> Result<Vec<(Name, Report)>, Failure> {
        let mut reports = Vec::new();
        for related in self
            .names()
            .into_iter()
            .filter(|it| it == name || it.is_throwaway_of(name))
        {
            if let Some(report) = self.report(&related, &Call::Sync)? {
                reports.push((related, report));
            }
        }
        Ok(reports)
    }

    /// Ends its commands, and returns when its work is on the host. `None` if there is no such
    /// sandbox.
    pub fn stop(&self, name: &Name) -> Result<Option<Report>, Failure> {
        self.report(name, &Call::Stop)
    }

    /// Removes its container and home, once its work is on the host. `None` if there is no such
    /// sandbox.
    pub fn remove(&self, name: &Name) -> Result<Option<Report>, Failure> {
        match self.reach(name, &Call::Ping)? {
            Reached::Live(_) => Err(SandboxError::Running { name: name.clone() }.into()),
            Reached::Idle(claim) => self.discard(&claim, false).map(Some),
            Reached::Absent => Ok(None),
        }
    }

    /// Recovers and removes what `--rm` runs left when their supervisors died. Returns what to tell
    /// the user of those, and of the removed sandboxes that `starting` follows.
    pub(crate) fn sweep(&self, workspace: &Path, starting: &Name) -> Vec<String> {
        let (kept, mut told) = (Name::of_workspace(workspace), Vec::new());
        for folder in SandboxFolder::all(&self.folders) {
            // One with no record yet is just starting.
            let is_ours =
                folder.name.is_throwaway_of(&kept) && matches!(folder.record(), Ok(Some(_)));
            let claim = if is_ours {
                folder
                    .claim()
                    .or_log("look at a throwaway sandbox")
                    .flatten()
            } else {
                None
            };
            match claim.map(|claim| self.recover(&claim)) {
                Some(Ok(report)) if report.urgent => told.push(report.text),
                Some(Err(failure)) => {
                    told.push(format!(
                        "{} has work that is not synced: {}",
                        folder.name, failure.message
                    ));
                }
                _ => {}
            }
        }
        told.extend(self.take_remains(|name| name == starting || name.is_throwaway_of(&kept)));
        told
    }

    /// Does what the supervisor would have done at its end.
    pub(crate) fn recover(&self, claim: &Claim) -> Result<Report, Failure> {
        match self.record(claim)? {
            Some(record) if record.kept != Kept::Nothing => {
                self.stop_leftover(&record)?;
                let told = Away::fetch(self.connect, &self.folders, &claim.folder)?;
                let mut report = recover_git(claim)?;
                told.iter().for_each(|it| report.warn(it));
                claim.save(&Record {
                    running: false,
                    ..record
                })?;
                Ok(report)
            }
            None if cofferdam_git::has_run(&claim.folder.git()) => {
                let told = Away::fetch(self.connect, &self.folders, &claim.folder)?;
                let mut report = recover_git(claim)?;
                told.iter().for_each(|it| report.warn(it));
                Ok(report)
            }
            _ => self.discard(claim, false),
        }
    }

    pub(crate) fn discard(&self, claim: &Claim, keep_log: bool) -> Result<Report, Failure> {
        let record = self.record(claim)?;
        let told = Away::fetch(self.connect, &self.folders, &claim.folder)?;
        let left = match &record {
            Some(record) => self.remove_containers(record, record.containers())?,
            None => None,
        };
        let mut report = recover_git(claim)?;
        told.iter().for_each(|it| report.warn(it));
        match left {
            Some(text) => report.warn(&text),
            None => record.map_or(Ok(()), |it| self.remove_volumes(claim, &it))?,
        }
        Self::delete(claim, keep_log)?;
        Ok(report)
    }

    /// Only for a sandbox that is about to be deleted.
    pub(crate) fn remove_volumes(&self, claim: &Claim, record: &Record) -> Result<(), Failure> {
        if !record.has_volumes {
            return Ok(());
        }
        cofferdam_git::check_disposable(&claim.folder.git())?;
        let runtime = (self.connect)(&record.endpoint)?;
        for volume in runtime.volumes(&volumes_of(&self.folders, &claim.folder.name))? {
            runtime.remove_volume(&volume)?;
        }
        Ok(())
    }

    /// Deletes the folder of a sandbox whose container is gone, unless it holds unsynced work.
    pub(crate) fn delete(claim: &Claim, keep_log: bool) -> Result<(), Failure> {
        cofferdam_git::check_disposable(&claim.folder.git())?;
        if keep_log
            || History::read(&claim.folder).is_ok_and(|history| !history.untold().is_empty())
        {
            claim.leave_remains()?;
        }
        Ok(claim.delete()?)
    }

    /// A dead supervisor's container ends by itself, but may not have yet.
    pub(crate) fn stop_leftover(&self, record: &Record) -> Result<(), EngineError> {
        let stop = |it: &String| (self.connect)(&record.endpoint)?.stop(it);
        match record
            .containers()
            .filter(|_| record.running)
            .try_for_each(stop)
        {
            // Commits can be recovered without a runtime.
            Err(error) if error.is_absent() => Ok(()),
            stopped => stopped,
        }
    }

    /// An engine that the user has moved away from may be gone for good. Then this returns a
    /// notice.
    pub(crate) fn remove_containers<'a>(
        &self,
        record: &Record,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Result<Option<String>, EngineError> {
        let mut failed = None;
        for container in names {
            if let Err(error) = (self.connect)(&record.endpoint)?.remove(container) {
                failed = Some((container, error));
                break;
            }
        }
        let Some((container, error)) = failed else {
            return Ok(None);
        };
        let present = (self.connect)(&cofferdam_runtime::Endpoint {
            address: None,
            ..record.endpoint.clone()
        })?;
        if record.endpoint.address.is_none() || present.endpoint() == record.endpoint {
            return Err(error);
        }
        Ok(Some(format!(
            "{container} is left on another engine, for `cofferdam prune` there: {error}"
        )))
    }
}

/// Does the last sync of a run whose supervisor died. Of any other run, only the JSON tells again.
fn recover_git(claim: &Claim) -> Result<Report, Failure> {
    let store = claim.folder.git();
    let recovered = cofferdam_git::recover(&store).map_err(|error| {
        let (mut failure, place) = (Failure::from(error), store.display().to_string());
        if !failure.hint.contains(&place) {
            failure.hint += &format!("; until then its commits stay in {place}");
        }
        failure
    });
    Ok(match recovered? {
        Some((summary, true)) => summary.into(),
        finished => Report {
            git: finished.map(|(summary, _)| summary),
            ..Report::default()
        },
    })
}
