//! What each sandbox is doing, by its record of events. No runtime is asked.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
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

    /// The sandboxes of one worktree.
    pub fn within(&self, worktree: &Path) -> Vec<Status> {
        let all = self.list().into_iter().flatten();
        all.filter(|status| status.worktree == worktree).collect()
    }

    /// The sandbox that stands for a worktree: its own or its only one, unless only another runs.
    pub fn locate(&self, worktree: &Path) -> Result<Name, SandboxError> {
        let own = Name::of_workspace(worktree);
        if self.folder(&own).is_claimed() {
            return Ok(own);
        }
        let (mut fitting, has_own) = (self.within(worktree), self.exists(&own));
        if has_own || fitting.iter().any(|it| it.state != State::Exited) {
            fitting.retain(|it| it.state != State::Exited);
        } else {
            fitting.retain(|it| !it.name.is_throwaway_of(&own));
        }
        let mut names = Vec::from_iter(fitting.into_iter().map(|it| it.name));
        match names.len() {
            0 | 1 => Ok(names.pop().unwrap_or(own)),
            _ => Err(SandboxError::Ambiguous { names }),
        }
    }

    /// `None` if its record cannot be read.
    pub fn workspace(&self, name: &Name) -> Option<PathBuf> {
        Some(
            self.folder(name)
                .record()
                .or_log("read a sandbox's record")??
                .workspace,
        )
    }

    /// Whether its last run was in a folder that was in no repository.
    pub fn has_plain_folder(&self, name: &Name) -> bool {
        let history = History::read(&self.folder(name));
        history.is_ok_and(|it| it.start().is_some_and(|(_, start)| start.git_dir.is_none()))
    }

    pub fn exists(&self, name: &Name) -> bool {
        self.folder(name).path().exists()
    }

    /// Also of one that was removed with something left to tell.
    pub fn last_status(&self, name: &Name) -> Result<Option<Status>, StoreError> {
        let folder = self.folder(name);
        read(&folder)?.map_or_else(|| read(&folder.remains()), |status| Ok(Some(status)))
    }

    /// It differs whenever the status may.
    pub fn stamp(&self, name: &Name) -> (Option<(u64, i64)>, bool) {
        let folder = self.folder(name);
        let events = folder.events().metadata().ok();
        (
            events.map(|it| (it.len(), it.mtime_nsec())),
            folder.is_claimed(),
        )
    }

    /// Blocks until one of the sandboxes is in one of the states. It fails once all have ended in
    /// another.
    pub fn wait(
        &self,
        names: &[Name],
        states: &[State],
        limit: Option<Duration>,
    ) -> Result<Status, Failure> {
        let (began, mut all) = (Instant::now(), Vec::new());
        for name in names {
            let (stamp, status) = (self.stamp(name), self.last_status(name)?);
            all.push((
                stamp,
                status.ok_or_else(|| SandboxError::Unknown { name: name.clone() })?,
            ));
        }
        loop {
            if let Some((_, status)) = all.iter().find(|(_, it)| states.contains(&it.state)) {
                return Ok(status.clone());
            }
            match all
                .iter()
                .map(|(_, it)| it)
                .find(|it| it.state != State::Exited)
            {
                None => {
                    return Err(SandboxError::NotRunning {
                        name: names[0].clone(),
                    }
                    .into());
                }
                Some(Status { name, state, .. })
                    if limit.is_some_and(|limit| began.elapsed() >= limit) =>
                {
                    return Err(SandboxError::WaitTimeout {
                        name: name.clone(),
                        state: state.name(),
                    }
                    .into());
                }
                Some(_) => thread::sleep(POLL),
            }
            for (stamp, status) in &mut all {
                if std::mem::replace(stamp, self.stamp(&status.name)) != *stamp {
                    // A sandbox started with --rm takes its folder along.
                    let gone = Status {
                        state: State::Exited,
                        pid: None,
                        ..status.clone()
                    };
                    *status = self.last_status(&status.name)?.unwrap_or(gone);
                }
            }
        }
    }
}

fn read(folder: &SandboxFolder) -> Result<Option<Status>, StoreError> {
    // Asked first: once the lock is free, the record is final.
    let held = folder.is_claimed();
    let history = History::read(folder)?;
    let Some(mut status) = history.status(held) else {
        return Ok(None);
    };
    status.branch = history
        .start()
        .and_then(|(_, start)| branch(start.git_dir.as_deref()?));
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
