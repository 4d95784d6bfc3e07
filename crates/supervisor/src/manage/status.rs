//! What each sandbox is doing, by its record of events. No runtime is asked.

use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_spec::Name;
use cofferdam_store::StoreError;
use cofferdam_store::child::Child;

use super::Sandboxes;
use crate::error::SandboxError;
use crate::state::{History, SandboxFolder, State, Status};

const POLL: Duration = Duration::from_millis(20);

impl Sandboxes {
    /// `None` for a sandbox that does not exist, or has never started.
    pub fn status(&self, name: &Name) -> Result<Option<Status>, StoreError> {
        read(&self.folder(name))
    }

    /// The runtime's name for a sandbox's container, if it has one.
    pub fn container(&self, name: &Name) -> Result<Option<String>, StoreError> {
        Ok(self
            .folder(name)
            .record()?
            .and_then(|record| record.container))
    }

    pub fn names(&self) -> Vec<Name> {
        SandboxFolder::all(&self.folders)
            .into_iter()
            .map(|folder| folder.name)
            .collect()
    }

    pub fn list(&self) -> Vec<Result<Status, StoreError>> {
        SandboxFolder::all(&self.folders)
            .iter()
            .filter_map(|folder| read(folder).transpose())
            .collect()
    }

    /// The sandbox that a verb with no name means: the worktree's own, unless only another of its
    /// sandboxes runs.
    pub fn locate(&self, worktree: &Path) -> Result<Name, SandboxError> {
        let own = Name::of_workspace(worktree);
        if self.folder(&own).is_claimed() {
            return Ok(own);
        }
        let live = |status: &Status| status.worktree == worktree && status.state != State::Exited;
        let mut names: Vec<Name> = self
            .list()
            .into_iter()
            .flatten()
            .filter(live)
            .map(|it| it.name)
            .collect();
        match names.len() {
            0 | 1 => Ok(names.pop().unwrap_or(own)),
            _ => Err(SandboxError::Ambiguous { names }),
        }
    }

    /// Blocks until the sandbox is in one of the states. It fails if the sandbox ends in another.
    pub fn wait(
        &self,
        name: &Name,
        states: &[State],
        limit: Option<Duration>,
    ) -> Result<Status, Failure> {
        let (folder, began) = (self.folder(name), Instant::now());
        // A sandbox started with --rm takes its folder along.
        let latest =
            || read(&folder)?.map_or_else(|| read(&folder.remains()), |status| Ok(Some(status)));
        let mut status = latest()?.ok_or_else(|| SandboxError::Unknown { name: name.clone() })?;
        while !states.contains(&status.state) {
            if status.state == State::Exited {
                return Err(SandboxError::NotRunning { name: name.clone() }.into());
            }
            if limit.is_some_and(|limit| began.elapsed() >= limit) {
                return Err(SandboxError::WaitTimeout {
                    name: name.clone(),
                    state: status.state.name(),
                }
                .into());
            }
            thread::sleep(POLL);
            status = latest()?.unwrap_or(Status {
                state: State::Exited,
                pid: None,
                ..status
            });
        }
        Ok(status)
    }
}

fn read(folder: &SandboxFolder) -> Result<Option<Status>, StoreError> {
    // Asked first: once the lock is free, the record is final.
    let held = folder.is_claimed();
    let history = History::read(folder)?;
    let Some(mut status) = history.status() else {
        return Ok(None);
    };
    status.branch = history
        .start()
        .and_then(|(_, start)| branch(start.git_dir.as_deref()?));
    if !held || status.state == State::Exited {
        (status.state, status.pid) = (State::Exited, None);
    }
    Ok(Some(status))
}

fn branch(git_dir: &Path) -> Option<String> {
    let head = std::fs::read_to_string(git_dir.join("HEAD")).ok()?;
    match head.trim_end().strip_prefix("ref: refs/heads/")? {
        // A reftable repository keeps its HEAD elsewhere.
        ".invalid" => {
            let mut git = Command::new("git");
            git.arg("--git-dir")
                .arg(git_dir)
                .args(["branch", "--show-current"]);
            let output = Child::new(git, Duration::from_secs(10))
                .run()
                .or_log("ask for the branch")?;
            Some(
                String::from_utf8_lossy(&output.stdout)
                    .trim_end()
                    .to_owned(),
            )
            .filter(|name| !name.is_empty())
        }
        name => Some(name.to_owned()),
    }
}
