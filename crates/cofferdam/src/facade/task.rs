use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_git::{Checkpoint, Diff, Merged, Method, Removed, Restored};
use cofferdam_launch::{Naming, Observer, Ready, User, Work};
use cofferdam_store::{Folders, StoreError};
use cofferdam_supervisor::{
    FalseStart, Port, SandboxError, Sandboxes, Signature, State, Status, Supervision,
};

use super::Kept;
use super::error::Error;

/// A sandbox and its worktree. Each method stands for the verb of `cofferdam` that has its name.
#[derive(Clone)]
pub struct Task {
    inner: cofferdam_launch::Task,
    kept: Arc<Kept>,
}

fn public<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Error> {
    work().map_err(|failure| Error(failure.into()))
}

fn sandboxes() -> Result<Sandboxes, Failure> {
    Ok(Sandboxes::new(Folders::of_user()?))
}

fn detach(
    Ready {
        name, session, job, ..
    }: Ready,
    kept: &Kept,
) -> Result<cofferdam_spec::Name, Failure> {
    match session.detach(job, &|text| kept.notice(text))? {
        None => Ok(name),
        Some(FalseStart { status, output }) => {
            let why = format!(
                "its command failed at once, with status {status}\n{}",
                output.join("\n")
            );
            Err(SandboxError::NotStarted { why }.into())
        }
    }
}

impl Task {
    /// By a sandbox's name, or else by a branch of the repository around `folder`.
    pub fn find(folder: impl AsRef<Path>, name: &str) -> Result<Self, Error> {
        public(|| {
            let inner = cofferdam_launch::Task::find(
                &sandboxes()?,
                folder.as_ref(),
                Some(name),
                Naming::Whole,
            )?;
            inner.worktree()?;
            Ok(Self {
                inner,
                kept: Arc::default(),
            })
        })
    }

    /// Every sandbox of this user, as `ps` lists them.
    pub fn list() -> Result<Vec<Status>, Error> {
        public(|| {
            Ok(cofferdam_launch::overview(&sandboxes()?)
                .into_iter()
                .collect::<Result<_, _>>()?)
        })
    }

    pub(super) fn start(
        engine: Option<&str>,
        launch: impl FnOnce(&User<'_>) -> Result<Ready, Failure>,
    ) -> Result<Self, Error> {
        let kept = Arc::new(Kept::default());
        let name = public(|| detach(super::as_user(engine, &kept, launch)?, &kept))?;
        Ok(Self {
            kept,
            ..Self::find("/", name.as_str())?
        })
    }

    /// The sandbox's.
    pub fn name(&self) -> &str {
        self.inner.name.as_str()
    }

    /// The worktree.
    pub fn path(&self) -> PathBuf {
        self.inner
            .worktree()
            .map(Path::to_owned)
            .unwrap_or_default()
    }

    /// What the user should be told of the calls since the last one of this.
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(
            &mut self
                .kept
                .notices
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }

    /// Those that the host has made for it.
    pub fn signatures(&self) -> Result<Vec<Signature>, Error> {
        public(|| Ok(self.inner.sandboxes.signatures(&self.inner.name)?))
    }

    /// Its row of `ps`.
    pub fn status(&self) -> Result<Status, Error> {
        let cofferdam_launch::Task {
            sandboxes, name, ..
        } = &self.inner;
        public(|| {
            let status = sandboxes
                .status(name)?
                .ok_or(SandboxError::Unknown { name: name.clone() })?;
            Ok(Work::of(sandboxes, &status).added_to(status))
        })
    }

    /// Blocks until it is in one of the states.
    pub fn wait(&self, states: &[State], timeout: Option<Duration>) -> Result<Status, Error> {
        self.wait_any([], states, timeout)
    }

    /// Blocks until it or one of the `others` is.
    pub fn wait_any<'a>(
        &'a self,
        others: impl IntoIterator<Item = &'a Self>,
        states: &[State],
        timeout: Option<Duration>,
    ) -> Result<Status, Error> {
        let tasks = Vec::from_iter([self].into_iter().chain(others).map(|it| it.inner.clone()));
        let status =
            public(|| cofferdam_launch::Task::wait_any(&tasks, states, timeout, &*self.kept))?;
        Ok(Work::of(&self.inner.sandboxes, &status).added_to(status))
    }

    /// Returns once a detached agent has taken the prompt. Any other program gets it and Enter.
    pub fn send(&self, text: &str, timeout: Option<Duration>) -> Result<(), Error> {
        public(|| self.inner.sandboxes.send(&self.inner.name, text, timeout))
    }

    /// A detached command's output, as lines of plain text: at most the last 100,000.
    pub fn logs(&self) -> Result<Vec<String>, Error> {
        public(|| {
            Ok(self
                .inner
                .sandboxes
                .transcript(&self.inner.name)?
                .last_lines(100_000)
                .map_err(StoreError::from)?)
        })
    }

    /// Publishes `[HOSTPORT:]PORT`, and returns all that are published.
    pub fn publish(&self, port: &str) -> Result<Vec<Port>, Error> {
        public(|| {
            self.inner
                .sandboxes
                .publish(&self.inner.name, &[port.parse()?])
        })
    }

    /// All that it has changed since its base, committed or not.
    pub fn diff(&self) -> Result<Diff, Error> {
        public(|| Ok(self.inner.git()?.diff()?))
    }

    /// Lands it on the branch that it started from. `yes` is as `--yes`.
    pub fn merge(&self, method: Method, yes: bool) -> Result<Merged, Error> {
        public(|| self.inner.merge(method, yes, &*self.kept))
    }

    /// The oldest is first.
    pub fn checkpoints(&self) -> Result<Vec<Checkpoint>, Error> {
        public(|| self.inner.checkpoints())
    }

    /// Goes back to the checkpoint `to`, or else to the newest that differs.
    pub fn undo(&self, to: Option<u64>) -> Result<Restored, Error> {
        public(|| self.inner.undo(to))
    }

    /// Ends its commands, and returns when its work is on the host.
    pub fn stop(&self) -> Result<(), Error> {
        public(|| {
            let name = self.inner.name.clone();
            let report = self.inner.sandboxes.stop(&name)?.unwrap_or_default();
            if report.urgent {
                self.kept.notice(&report.text);
            }
            report.missing().map_or(Ok(()), |why| {
                Err(SandboxError::WorkMissing { name, why }.into())
            })
        })
    }

    /// Starts it again as it was, detached. It runs until it ends, or this process does.
    pub fn resume(&self) -> Result<(), Error> {
        let resume = |user: &User<'_>| {
            cofferdam_launch::resume(
                user,
                &self.inner.name,
                Vec::new(),
                true,
                Supervision::Thread,
            )
        };
        public(|| detach(super::as_user(None, &self.kept, resume)?, &self.kept).map(drop))
    }

    /// Stops and removes the sandbox. The worktree stays.
    pub fn remove(&self) -> Result<(), Error> {
        public(|| self.inner.remove(true, &*self.kept).map(drop))
    }

    /// Stops and removes the sandbox, with the worktree and the branch that cofferdam made. Unless
    /// `discard` is set, the work must have landed. `None` if the worktree was gone.
    pub fn remove_worktree(&self, discard: bool) -> Result<Option<Removed>, Error> {
        public(|| {
            super::as_user(None, &self.kept, |user| {
                self.inner.remove_worktree(user, true, discard)
            })
        })
    }
}

impl std::fmt::Debug for Task {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Task")
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}
