//! A worktree and its sandbox, as the user names them: to review, land, undo and remove.

use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_git::{Checkpoint, Checkpoints, Merged, Method, Removed, Restored, Workspace};
use cofferdam_spec::Name;
use cofferdam_supervisor::{Report, SandboxError, Sandboxes, State, Status};

use crate::memo::Memo;
use crate::settings::repository_of;
use crate::user::{Observer, User};

/// Whether the start of a name will do. For what cannot be taken back, it will not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    Whole,
    OrPrefix,
}

/// Either of the two may be missing: a worktree outlasts its sandbox, and a name may be unknown.
#[derive(Clone)]
pub struct Task {
    pub sandboxes: Sandboxes,
    pub name: Name,
    worktree: Option<PathBuf>,
}

impl Task {
    pub fn of(sandboxes: &Sandboxes, status: &Status) -> Self {
        Self {
            sandboxes: sandboxes.clone(),
            name: status.name.clone(),
            worktree: Some(status.worktree.clone()),
        }
    }

    /// By a sandbox's name, or else a branch of the repository around `folder`, or else a prefix.
    /// With no name, it is the worktree around `folder`.
    pub fn find(
        sandboxes: &Sandboxes,
        folder: &Path,
        given: Option<&str>,
        naming: Naming,
    ) -> Result<Self, Failure> {
        let at = |top: PathBuf| {
            Ok(Self {
                sandboxes: sandboxes.clone(),
                name: sandboxes.locate(&top)?,
                worktree: Some(top),
            })
        };
        let named = |name: Name| {
            let recorded = || Some(sandboxes.last_status(&name).ok()??.worktree);
            Self {
                sandboxes: sandboxes.clone(),
                worktree: sandboxes.workspace(&name).or_else(recorded),
                name,
            }
        };
        let Some(given) = given else {
            return at(Workspace::around(folder)?.root);
        };
        let exact = given.parse().map(named);
        if let Ok(task) = &exact
            && (task.worktree.is_some() || sandboxes.exists(&task.name))
        {
            return Ok(task.clone());
        }
        let around = Workspace::around(folder).or_log("find the repository around us");
        if let Some(repository) = around.and_then(|it| it.repository)
            && let Some(top) = repository.worktree_of(given)?
        {
            return at(top);
        }
        let mut names = sandboxes.names();
        names.retain(|it| {
            naming == Naming::OrPrefix && !given.is_empty() && it.as_str().starts_with(given)
        });
        match names.len() {
            0 => Ok(exact?),
            1 => Ok(named(names.remove(0))),
            _ => Err(SandboxError::Ambiguous { names }.into()),
        }
    }

    pub fn worktree(&self) -> Result<&Path, SandboxError> {
        self.worktree
            .as_deref()
            .ok_or_else(|| SandboxError::Unknown {
                name: self.name.clone(),
            })
    }

    fn workspace(&self) -> Result<Workspace, Failure> {
        let (top, mut found) = (self.worktree()?, Workspace::around(self.worktree()?)?);
        // A plain folder's sandbox may have made a repository there, or one may have grown around it.
        let was_plain = self.sandboxes.has_plain_folder(&self.name);
        if was_plain || found.root != top {
            (found.root, found.repository) = (top.to_owned(), None);
        }
        Ok(found)
    }

    /// Its work, as the host has it.
    pub fn git(&self) -> Result<cofferdam_git::Task, Failure> {
        let memo = Memo::load(&self.sandboxes, &self.name).or_log("read the last run's options");
        let began = memo.flatten().and_then(|it| it.began);
        Ok(cofferdam_git::Task::open(
            repository_of(&self.workspace()?)?,
            &self.sandboxes.folders.state,
            began,
        )?)
    }

    /// Fails unless all its work is on the host.
    fn catch_up(&self, observer: &dyn Observer) -> Result<(), Failure> {
        for (name, report) in self.sandboxes.sync(&self.name)? {
            if let Some(why) = report.missing() {
                return Err(SandboxError::WorkMissing { name, why }.into());
            }
            if report.urgent {
                observer.notice(report.text.trim_end());
            }
        }
        Ok(())
    }

    /// Until one of the sandboxes is in one of the states. One that has ended gets another sync if it
    /// needs that, and it is an error if its work is still not on the host.
    pub fn wait_any(
        tasks: &[Self],
        states: &[State],
        limit: Option<Duration>,
        observer: &dyn Observer,
    ) -> Result<Status, Failure> {
        let (sandboxes, names) = (
            &tasks[0].sandboxes,
            Vec::from_iter(tasks.iter().map(|it| it.name.clone())),
        );
        let status = sandboxes.wait(&names, states, limit)?;
        if status.missing_work().is_none() {
            return Ok(status);
        }
        let name = status.name.clone();
        Self::of(sandboxes, &status)
            .catch_up(observer)
            .map_err(|failure| match failure.code.as_ref() {
                "unsynced_work" => failure,
                _ => SandboxError::WorkMissing {
                    name: name.clone(),
                    why: failure.message,
                }
                .into(),
            })?;
        Ok(sandboxes.status(&name)?.unwrap_or(status))
    }

    /// With `agreed`, files that the host runs land too, and the checkout's hook runs.
    pub fn merge(
        &self,
        method: Method,
        agreed: bool,
        observer: &dyn Observer,
    ) -> Result<Merged, Failure> {
        self.catch_up(observer)?;
        let task = self.git()?;
        let landing = task.plan_landing(method, self.sandboxes.unfinished(&self.name))?;
        if !(landing.runs_unasked.is_empty()
            || agreed
            || observer.agrees(&format!("{}. Merge it?", landing.refusal())))
        {
            return Err(landing.refusal().into());
        }
        let checkout = landing
            .outcome
            .checkout
            .clone()
            .unwrap_or(self.workspace()?.project().to_owned());
        cofferdam_trust::note_landing(&self.sandboxes.folders, &checkout, &landing.changed)?;
        landing.apply()?;
        if let Some(hook) = landing.hook() {
            let hook = hook.display();
            if !(agreed
                || observer.agrees(&format!(
                    "{hook} may run files that the task has changed. Run it?"
                )))
            {
                observer.notice(&format!("{hook} was not run, since it may run files that the task has changed; `git hook run post-merge -- 0` runs it"));
            } else if let Err(error) = landing.run_hook() {
                observer.notice(&format!("the work has landed, but {hook} failed: {error}"));
            }
        }
        Ok(landing.outcome)
    }

    pub fn checkpoints(&self) -> Result<Vec<Checkpoint>, Failure> {
        Ok(Checkpoints::of(&self.sandboxes.folders.state, self.worktree()?, None).list()?)
    }

    pub fn undo(&self, to: Option<u64>) -> Result<Restored, Failure> {
        let Workspace {
            root, repository, ..
        } = self.workspace()?;
        Ok(cofferdam_git::undo(
            &self.sandboxes.folders.state,
            &root,
            repository.as_ref(),
            to,
        )?)
    }

    /// Removes the sandbox. `None` if there is none.
    pub fn remove(&self, force: bool, observer: &dyn Observer) -> Result<Option<Report>, Failure> {
        let (sandboxes, name) = (&self.sandboxes, &self.name);
        let stopped = if force { sandboxes.stop(name)? } else { None };
        let unfinished = sandboxes.unfinished(name);
        let removed = sandboxes.remove(name)?;
        if let (Some(operation), Some(top)) = (unfinished, &self.worktree) {
            observer.notice(&format!(
                "{name} had a {operation} in progress, which cannot be continued now; its branch is as it was, and `git switch --force BRANCH` in {} goes back to it",
                top.display()
            ));
        }
        Ok(stopped.or(removed))
    }

    /// Removes the sandbox, its worktree and its branch, or nothing. `None` if the worktree is gone.
    pub fn remove_worktree(
        &self,
        user: &User<'_>,
        force: bool,
        discard: bool,
    ) -> Result<Option<Removed>, Failure> {
        let Some(top) = self.worktree.as_ref().filter(|top| top.exists()) else {
            return self.remove(force, user.observer).map(|_| None);
        };
        let sandboxes = &self.sandboxes;
        let mut names = Vec::from_iter(
            sandboxes
                .within(top)
                .into_iter()
                .map(|it| (it.name, it.state)),
        );
        // An agent that is at its prompt has nothing under way.
        let is_busy =
            |(_, state): &&(Name, State)| !force && ![State::Exited, State::Idle].contains(state);
        if let Some((name, _)) = names.iter().find(is_busy) {
            return Err(SandboxError::Running { name: name.clone() }.into());
        }
        let project = cofferdam_git::Workspace::around(top)
            .map_or(top.to_owned(), |it| it.project().to_owned());
        let config = user.within(&project).config;
        let folder = config.worktree.folder_of(&user.folders, top);
        for is_stopped in [false, true] {
            for (name, _) in &names {
                if is_stopped {
                    sandboxes.stop(name)?;
                }
                Self {
                    name: name.clone(),
                    ..self.clone()
                }
                .catch_up(user.observer)?;
            }
            self.git()?.check_removal(&folder, discard)?;
        }
        let task = self.git()?;
        for (name, _) in names.drain(..) {
            sandboxes.remove(&name)?;
        }
        Ok(Some(task.remove(&folder, discard, self.name.as_str())?))
    }

    /// What `rm` would leave of it: a worktree of its own, and the work there that has not landed.
    pub fn leftovers(&self) -> Option<String> {
        let found = self.workspace().ok()?;
        let repository = found
            .repository
            .filter(|it| it.git_dir() != it.common_dir())?;
        let task = self.git().ok().filter(|it| it.is_made())?;
        let progress = task.progress().ok()?;
        Some(format!(
            "the worktree {} stays, with its branch (commits not landed: {}, uncommitted files: {}); `cofferdam rm --worktree {}` removes both",
            repository.worktree().display(),
            progress.ahead.unwrap_or_default(),
            progress.uncommitted,
            task.word(),
        ))
    }
}
