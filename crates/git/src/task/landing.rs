//! Lands a task on its branch: all is worked out first, and then one git command moves it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Confined, Lock, files};
use serde::Serialize;

use super::error::TaskError;
use super::merge::{Method, Span};
use super::{Task, Tip};
use crate::disk::{Stamp, bytes_of, path_of};
use crate::repo::command::{Git, records, terminated};
use crate::repo::origin::{Landed, Origin};

const LANDINGS_KEPT: usize = 8;

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Merged {
    /// The branch that has the work now.
    pub into: String,
    /// Where that branch is now.
    pub commit: String,
    /// Those of the task that it lacked. 0 if all had landed before.
    pub commits: u64,
    /// The worktree that has that branch checked out.
    pub checkout: Option<PathBuf>,
    /// The changed files that the host may run or obey.
    pub review: Vec<String>,
}

/// Nothing has changed yet. No other merge in the repository begins while it exists.
pub struct Landing<'a> {
    task: &'a Task,
    head: String,
    onto: Tip,
    place: Option<Task>,
    pub outcome: Merged,
    /// By path in a worktree.
    pub changed: Vec<PathBuf>,
    /// Those that the host would run with no further step of the user's.
    pub runs_unasked: Vec<String>,
    _turn: Lock,
}

impl Task {
    /// The sandbox must have been synced. `unfinished` is what git is in the middle of there.
    pub fn plan_landing(
        &self,
        method: Method,
        unfinished: Option<&'static str>,
    ) -> Result<Landing<'_>, TaskError> {
        let turn = Lock::wait(&self.repository.common_dir)?;
        let task = self.label();
        let (Some(onto), Some(head)) = (self.onto()?, self.head()?) else {
            return Err(TaskError::NoTarget { task });
        };
        if let Some(operation) = unfinished.or(self.repository.unfinished()) {
            return Err(TaskError::Unfinished { task, operation });
        }
        let paths = self.uncommitted()?;
        if !paths.is_empty() {
            return Err(TaskError::Uncommitted { task, paths });
        }
        let Some(base) = self.landed_part(&head, &onto.commit)? else {
            let onto = onto.short().to_owned();
            return Err(TaskError::Unrelated { task, onto });
        };
        let checkout = self.repository.checkout_of(&onto.name)?;
        let place = checkout
            .as_ref()
            .map(|it| Self::open(it, &self.shared, None))
            .transpose()?;

        let count = self.git().args([
            "rev-list",
            "--count",
            &head,
            "--not",
            &base,
            &onto.commit,
            "--",
        ]);
        let commits = count.text()?.parse().unwrap_or_default();
        let span = Span {
            task: &task,
            base: &base,
            head: &head,
            onto: &onto,
        };
        let commit = match commits {
            0 => onto.commit.clone(),
            _ => self.result_of(&span, method, place.as_ref().unwrap_or(self))?,
        };
        let changed = self
            .git()
            .args([
                "diff-tree",
                "-r",
                "-z",
                "--name-only",
                &onto.commit,
                &commit,
            ])
            .run()?;
        let changed = Vec::from_iter(records(&changed).map(|it| path_of(it).to_owned()));
        if let Some(place) = &place {
            place.check_room_for(&changed)?;
        }
        let hazards = self.hazards(checkout.as_ref());
        let those = |holds: &dyn Fn(&Path) -> bool| {
            Vec::from_iter(
                changed
                    .iter()
                    .filter(|it| holds(it))
                    .map(|it| it.display().to_string()),
            )
        };
        Ok(Landing {
            task: self,
            outcome: Merged {
                into: onto.short().to_owned(),
                commit,
                commits,
                checkout: checkout.map(|it| it.worktree),
                review: those(&|path| hazards.may_run(path)),
            },
            runs_unasked: those(&|path| hazards.has_own_filter || hazards.runs_unasked(path)),
            changed,
            head,
            onto,
            place,
            _turn: turn,
        })
    }

    fn check_room_for(&self, changed: &[PathBuf]) -> Result<(), TaskError> {
        let checkout = self.repository.worktree.clone();
        let wanted = std::collections::HashSet::<&Path>::from_iter(
            changed.iter().flat_map(|it| it.ancestors()),
        );
        let pending = self.status(Duration::from_secs(300))?;
        let clashing = pending
            .iter()
            .filter(|it| wanted.contains(it.path.as_path()));
        let mut paths = Vec::from_iter(clashing.map(|it| it.path.display().to_string()));
        paths.extend(
            self.repository
                .unfinished()
                .map(|it| format!("a {it} in progress")),
        );
        if paths.is_empty() {
            Ok(())
        } else {
            Err(TaskError::InTheWay { checkout, paths })
        }
    }
}

impl Landing<'_> {
    pub fn refusal(&self) -> TaskError {
        TaskError::NeedsYes {
            task: self.task.label(),
            paths: self.runs_unasked.clone(),
        }
    }

    /// Git is in a process group of its own and writes to no pipe, so it finishes if we are killed.
    pub fn apply(&self) -> Result<(), TaskError> {
        let (Tip { name, commit: old }, new) = (&self.onto, &self.outcome.commit);
        if old == new {
            return Ok(());
        }
        let repository = &self.task.repository;
        let checkout = repository.checkout_of(name)?.map(|it| it.worktree);
        if checkout != self.outcome.checkout
            || repository.commit_of(name)?.as_ref() != Some(old)
            || self.is_being_rebased()
        {
            return Err(TaskError::Moving {
                onto: self.outcome.into.clone(),
            });
        }
        let mut origin = Origin::load(repository)?;
        origin
            .landings
            .drain(..origin.landings.len().saturating_sub(LANDINGS_KEPT));
        origin.landings.push(Landed {
            commit: self.head.clone(),
            result: new.clone(),
        });
        origin.save(repository)?;

        let why = format!("cofferdam merge {}", self.task.label());
        let Some(place) = &self.place else {
            let git = repository
                .git()
                .args(["update-ref", "-m", &why, name, new, old]);
            return Ok(git.run().map(drop)?);
        };
        place.check_room_for(&self.changed)?;
        let top = &place.repository.worktree;
        let stamps = || {
            Vec::from_iter(
                self.changed
                    .iter()
                    .map(|it| top.join(it).symlink_metadata().ok().as_ref().map(Stamp::of)),
            )
        };
        let (before, errors) = (stamps(), tempfile::NamedTempFile::new()?);
        let git = Git::within(top)
            .errors_to(errors.reopen()?)
            .without_hooks()
            .env("GIT_REFLOG_ACTION", why)
            .args([
                "merge",
                "--ff-only",
                "--quiet",
                "--no-stat",
                "--no-autostash",
                "--no-overwrite-ignore",
                "--no-squash",
                new,
            ]);
        if git.run().is_ok() || repository.commit_of(name)?.as_ref() == Some(new) {
            return Ok(());
        }
        let pairs = self.changed.iter().zip(before.into_iter().zip(stamps()));
        let written = pairs
            .filter(|(_, (was, is))| was != is)
            .map(|(path, (was, _))| (path, was.is_some()));
        let undone =
            take_back(top, old, &Vec::from_iter(written)).or_log("take a failed merge back");
        let said = fs_err::read(errors.path())?;
        Err(TaskError::NotLanded {
            said: String::from_utf8_lossy(&said).trim().to_owned(),
            is_undone: undone.is_some(),
        })
    }

    fn is_being_rebased(&self) -> bool {
        let common = &self.task.repository.common_dir;
        let mut git_dirs = files::children(&common.join("worktrees")).chain([common.clone()]);
        let names = |file: PathBuf| {
            std::fs::read_to_string(file).is_ok_and(|it| it.trim_end() == self.onto.name)
        };
        git_dirs.any(|it| {
            names(it.join("rebase-merge/head-name")) || names(it.join("rebase-apply/head-name"))
        })
    }

    /// The checkout's `post-merge` hook, if it has one and something has landed.
    pub fn hook(&self) -> Option<PathBuf> {
        let place = self.place.as_ref().filter(|_| !self.changed.is_empty())?;
        let mut hook = place.config.hooks(&place.repository).join("post-merge");
        // Husky has a stub for every hook.
        if hook.ends_with("_/post-merge") {
            hook = hook.parent()?.with_file_name("post-merge");
        }
        hook.is_file().then_some(hook)
    }

    pub fn run_hook(&self) -> Result<(), TaskError> {
        if let Some(top) = &self.outcome.checkout {
            Git::within(top)
                .args(["hook", "run", "--ignore-missing", "post-merge", "--", "0"])
                .run()?;
        }
        Ok(())
    }
}

/// `written` are the paths that a failed merge has touched, each with whether it was there before.
fn take_back(top: &Path, old: &str, written: &[(&PathBuf, bool)]) -> Result<(), TaskError> {
    let folder = Confined::open(top)?;
    for was_there in [false, true] {
        let paths = Vec::from_iter(written.iter().filter(|it| it.1 == was_there).map(|it| it.0));
        let verb: &[&str] = if was_there {
            &["checkout", old]
        } else {
            &["rm", "--cached", "--force", "--ignore-unmatch"]
        };
        if !paths.is_empty() {
            let git = Git::within(top)
                .without_hooks()
                .env("GIT_LITERAL_PATHSPECS", "1");
            let git = git
                .args(verb)
                .args(["--pathspec-from-file=-", "--pathspec-file-nul"]);
            git.input(terminated(paths.iter().map(|it| bytes_of(it).to_vec())))
                .run()?;
        }
        for path in paths.into_iter().filter(|_| !was_there) {
            folder.remove(path)?;
        }
    }
    Ok(())
}
