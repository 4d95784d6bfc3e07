//! Makes the commit that a landing leads to. No ref, index or file changes.

use super::error::TaskError;
use super::{Task, Tip};
use crate::error::GitError;
use crate::repo::command::{Git, records};

/// Replaying takes four runs of git for each.
const MAX_REPLAYED: &str = "--max-count=2001";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// A fast-forward where that is possible, and else a merge commit.
    #[default]
    Merge,
    /// One commit with all the changes.
    Squash,
    /// Each commit again, on top of the branch.
    Rebase,
}

/// A tree, or the paths that conflict.
pub(super) type Combined = Result<String, Vec<String>>;

/// What a task has that its branch lacks: all after `base`, up to `head`.
pub(super) struct Span<'a> {
    pub(super) task: &'a str,
    pub(super) base: &'a str,
    pub(super) head: &'a str,
    pub(super) onto: &'a Tip,
}

impl Task {
    /// `place` is the checkout whose attributes say how files are merged.
    pub(super) fn result_of(
        &self,
        span: &Span<'_>,
        method: Method,
        place: &Self,
    ) -> Result<String, TaskError> {
        let Span {
            task,
            base,
            head,
            onto,
        } = *span;
        if method != Method::Squash && self.is_ancestor(&onto.commit, head)? {
            return Ok(head.to_owned());
        }
        let combine = |base: &str, ours: &str, theirs: &str| {
            place
                .combine(base, ours, theirs)?
                .map_err(|paths| TaskError::Conflict {
                    task: task.to_owned(),
                    onto: onto.short().to_owned(),
                    paths,
                })
        };
        let listed = self.git().args([
            "rev-list",
            "--reverse",
            "--topo-order",
            "--no-merges",
            MAX_REPLAYED,
        ]);
        let listed = listed
            .args([head, "--not", base, &onto.commit, "--"])
            .text()?;
        let commits = Vec::from_iter(listed.lines());
        if method == Method::Rebase {
            return self.replay(&commits, span, combine);
        }
        let tree = combine(base, &onto.commit, head)?;
        let git = self.committer();
        let (git, message) = match (method, &commits[..]) {
            (Method::Squash, [only]) => self.like(only, git)?,
            (Method::Squash, _) => {
                let subjects = self.git().args([
                    "rev-list",
                    "--no-walk=unsorted",
                    "--no-commit-header",
                    "--format=- %s",
                ]);
                let subjects = subjects.args(["--stdin"]).input(listed.clone()).run()?;
                (git, [format!("{task}\n\n").into_bytes(), subjects].concat())
            }
            _ => (
                git,
                format!("Merge branch '{task}' into {}\n", onto.short()).into_bytes(),
            ),
        };
        let git = git.args(["-p", &onto.commit]);
        let git = if method == Method::Merge {
            git.args(["-p", head])
        } else {
            git
        };
        Ok(git.args([tree]).input(message).text()?)
    }

    fn replay(
        &self,
        commits: &[&str],
        span: &Span<'_>,
        combine: impl Fn(&str, &str, &str) -> Result<String, TaskError>,
    ) -> Result<String, TaskError> {
        let whole = combine(span.base, &span.onto.commit, span.head)?;
        let mut tip = span.onto.commit.clone();
        let mut tree = self.tree_of(&tip)?;
        for commit in commits {
            let next = combine(&format!("{commit}^"), &tip, commit)?;
            if next != tree {
                let (git, message) = self.like(commit, self.committer())?;
                tip = git.args(["-p", &tip, &next]).input(message).text()?;
                tree = next;
            }
        }
        // What only a merge commit of the task had changed would be lost.
        if tree != whole {
            let git = self
                .git()
                .args(["diff-tree", "-r", "-z", "--name-only", &tree, &whole]);
            return Err(TaskError::Conflict {
                task: span.task.to_owned(),
                onto: span.onto.short().to_owned(),
                paths: texts(records(&git.run()?)),
            });
        }
        Ok(tip)
    }

    pub(super) fn tree_of(&self, commit: &str) -> Result<String, GitError> {
        self.git()
            .args(["rev-parse", &format!("{commit}^{{tree}}")])
            .text()
    }

    fn committer(&self) -> Git {
        let signs = self.config.all.is_on("commit.gpgsign");
        self.repository
            .git()
            .args(["commit-tree"])
            .args(signs.then_some("-S"))
    }

    /// Gives `git` the author of `commit`, and returns its message.
    fn like(&self, commit: &str, mut git: Git) -> Result<(Git, Vec<u8>), GitError> {
        let format = "--format=%an%x00%ae%x00%aI%x00%B";
        let shown = self
            .git()
            .args(["rev-list", "-1", "--no-commit-header", format, commit, "--"])
            .run()?;
        let mut fields = shown.splitn(4, |byte| *byte == 0);
        for (name, value) in ["NAME", "EMAIL", "DATE"].into_iter().zip(&mut fields) {
            git = git.env(&format!("GIT_AUTHOR_{name}"), crate::disk::path_of(value));
        }
        Ok((
            git,
            [fields.next().unwrap_or_default().trim_ascii_end(), b"\n"].concat(),
        ))
    }

    /// Adds to `ours` the changes from `base` to `theirs`, which descends from it.
    pub(super) fn combine(
        &self,
        base: &str,
        ours: &str,
        theirs: &str,
    ) -> Result<Combined, TaskError> {
        // Before git 2.40, only a parent can say what the base is.
        let git = self
            .git()
            .set("user.name=cofferdam")
            .set("user.email=cofferdam@invalid");
        let stand_in = git
            .args([
                "commit-tree",
                "-p",
                base,
                "-m",
                "ours",
                &format!("{ours}^{{tree}}"),
            ])
            .text()?;
        let args = [
            "merge-tree",
            "--write-tree",
            "-z",
            "--name-only",
            "--no-messages",
            &stand_in,
            theirs,
        ];
        let (is_clean, output) = match self.git().args(args).reply() {
            Err(GitError::Failed { stderr, .. }) if stderr.starts_with("usage:") => {
                return Err(TaskError::OldGit);
            }
            replied => replied?,
        };
        let mut fields = texts(records(&output));
        Ok(if is_clean {
            Ok(fields.pop().unwrap_or_default())
        } else {
            Err(fields.split_off(fields.len().min(1)))
        })
    }
}

pub(super) fn texts<'a>(paths: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
    paths
        .map(|path| String::from_utf8_lossy(path).into_owned())
        .collect()
}
