//! Why a task is not landed, or not removed. Nothing has changed by then.

use std::io;
use std::path::PathBuf;

use cofferdam_diagnostic::Diagnose;

use crate::error::GitError;

const NAMED: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum TaskError {
    #[error("{task} has no branch to land on")]
    NoTarget { task: String },
    #[error("{task} shares no history with {onto}")]
    Unrelated { task: String, onto: String },
    #[error("{task} has uncommitted work: {}", some(paths))]
    Uncommitted { task: String, paths: Vec<String> },
    #[error("{task} has a {operation} in progress")]
    Unfinished {
        task: String,
        operation: &'static str,
    },
    #[error("{task} conflicts with {onto} in {}", some(paths))]
    Conflict {
        task: String,
        onto: String,
        paths: Vec<String>,
    },
    #[error("uncommitted work in {} is in the way: {}", checkout.display(), some(paths))]
    InTheWay {
        checkout: PathBuf,
        paths: Vec<String>,
    },
    #[error("{onto} has changed meanwhile, or is being rebased")]
    Moving { onto: String },
    #[error("git could not finish the merge: {said}")]
    NotLanded { said: String, is_undone: bool },
    #[error("the host would run what {task} has changed: {}", some(paths))]
    NeedsYes { task: String, paths: Vec<String> },
    #[error("cofferdam did not make the worktree {}", path.display())]
    NotOurs { path: PathBuf },
    #[error("{task} has work that has not landed: {what}")]
    Unlanded { task: String, what: String },
    #[error("{} would be lost with the worktree: {why}", path.display())]
    Unkeepable { path: PathBuf, why: &'static str },
    #[error("this takes git 2.38 or later")]
    OldGit,
    #[error(transparent)]
    Git(#[from] GitError),
}

impl From<io::Error> for TaskError {
    fn from(error: io::Error) -> Self {
        Self::Git(error.into())
    }
}

pub(super) fn some(paths: &[String]) -> String {
    let first = paths[..paths.len().min(NAMED)].join(", ");
    match paths.len().saturating_sub(NAMED) {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

impl Diagnose for TaskError {
    fn code(&self) -> &'static str {
        match self {
            Self::NoTarget { .. } | Self::Unrelated { .. } => "no_merge_target",
            Self::Uncommitted { .. } | Self::Unfinished { .. } => "uncommitted_work",
            Self::Conflict { .. } => "merge_conflict",
            Self::InTheWay { .. } | Self::Moving { .. } => "checkout_busy",
            Self::NotLanded { .. } => "merge_failed",
            Self::NeedsYes { .. } => "merge_needs_yes",
            Self::NotOurs { .. } => "foreign_worktree",
            Self::Unlanded { .. } | Self::Unkeepable { .. } => "unlanded_work",
            Self::OldGit => "git_missing",
            Self::Git(error) => error.code(),
        }
    }

    fn hint(&self) -> String {
        // The sandbox may have chosen a name, and the user may paste the hint.
        let word = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
        let send =
            |task: &str, prompt: &str| format!("`cofferdam send {} {}`", word(task), word(prompt));
        match self {
            Self::NoTarget { .. } => "a task lands from a worktree of its own, on the branch that it started from or else on the main checkout's; start one with --worktree".into(),
            Self::Unrelated { .. } => "fetch more history if the clone is shallow, or merge it with git".into(),
            Self::Uncommitted { task, .. } => {
                format!("have it committed or removed, as with {}", send(task, "Commit your work"))
            }
            Self::Unfinished { task, operation } => {
                format!("have it finished, as with {}", send(task, &format!("Finish the {operation}")))
            }
            Self::Conflict { task, onto, .. } => format!(
                "have it resolved in the task, as with {}, and merge again",
                send(task, &format!("Rebase onto {onto}"))
            ),
            Self::InTheWay { .. } => "commit it, stash it or move it, and merge again".into(),
            Self::NotLanded { is_undone: true, .. } => "nothing has changed; see to that, and merge again".into(),
            Self::NotLanded { .. } => "the branch has not moved, and `git status` shows the files that git had written".into(),
            Self::Moving { .. } => "let that end, and merge again".into(),
            Self::NeedsYes { task, .. } => {
                format!("read it in `cofferdam diff {}`, and merge with --yes", word(task))
            }
            Self::NotOurs { .. } => "leave out --worktree, and use `git worktree remove`".into(),
            Self::Unlanded { task, .. } => {
                format!("land it with `cofferdam merge {}`, or give it up with --discard", word(task))
            }
            Self::Unkeepable { .. } => "move it away or delete it, and try again".into(),
            Self::OldGit => "install a newer git on the host".into(),
            Self::Git(error) => error.hint(),
        }
    }
}
