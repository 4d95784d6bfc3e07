//! Removes a worktree and its branch, once it is shown that nothing goes with them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Confined, files};
use serde::Serialize;

use super::error::{TaskError, some};
use super::snapshot::Snapshot;
use super::{Task, Tip};
use crate::checkpoint::{Checkpoints, Moment};
use crate::refs::names::PARKING;
use crate::repo::command::Git;
use crate::repo::hide::{Hiding, hidden_paths};
use crate::repo::scan::Scan;

/// How far back a squash is looked for.
const SEARCHED: &str = "--max-count=500";

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Removed {
    pub worktree: PathBuf,
    /// Null if cofferdam did not make it, so that it stays.
    pub branch: Option<String>,
    /// The ref that holds the work which was discarded.
    pub saved: Option<String>,
}

impl Task {
    /// Fails as [`Self::remove`] would. `folder` is where cofferdam makes worktrees.
    pub fn check_removal(&self, folder: &Path, discard: bool) -> Result<(), TaskError> {
        let top = &self.repository.worktree;
        let is_ours = self.origin.made_worktree
            || top.starts_with(files::real(&folder.join(self.repository.label())));
        if !is_ours || !self.repository.is_linked() {
            return Err(TaskError::NotOurs { path: top.clone() });
        }
        if let (Some(what), false) = (self.unlanded()?, discard) {
            return Err(TaskError::Unlanded {
                task: self.label(),
                what,
            });
        }
        let lost = |path: &Path, why| {
            Err(TaskError::Unkeepable {
                path: top.join(path),
                why,
            })
        };
        if self.repository.git_dir.join("locked").exists() {
            return lost("".as_ref(), "it is locked");
        }
        if let Some(inner) = self
            .repository
            .siblings()
            .iter()
            .find(|it| it.starts_with(top))
        {
            return lost(inner, "it is another worktree");
        }
        if let Some(path) = self.hidden_now()?.iter().find(|it| !self.has_twin(it)) {
            return lost(
                path,
                "it is hidden, so no checkpoint holds it, and no other worktree has a copy",
            );
        }
        if let Some(path) = Snapshot::take(self, &self.pending()?, false)?
            .omitted
            .first()
        {
            return lost(path, "it is a repository of its own, or too large to keep");
        }
        for path in self.nested_repositories() {
            let ignores = self.git().args(["check-ignore", "-q", "--"]).args([&path]);
            if !ignores.answer().unwrap_or(false) {
                return lost(&path, "it is a repository of its own");
            }
        }
        for (path, submodule) in self.submodules()? {
            let own =
                submodule
                    .git()
                    .args(["rev-list", "-1", "--all", "--not", "--remotes", "--tags"]);
            if !own.text()?.is_empty() || !submodule.uncommitted()?.is_empty() {
                return lost(&path, "that submodule has work which no remote has");
            }
        }
        Ok(())
    }

    /// No sandbox may run in it. The ref that saves discarded work goes below the name `sandbox`.
    pub fn remove(
        &self,
        folder: &Path,
        discard: bool,
        sandbox: &str,
    ) -> Result<Removed, TaskError> {
        self.check_removal(folder, discard)?;
        let (top, branch) = (&self.repository.worktree, self.made_branch()?);
        let hidden = self.hidden_now()?;
        let saved = self
            .unlanded()?
            .map(|_| self.save(sandbox, branch.as_ref(), &hidden))
            .transpose()?;
        let checkpoints = Checkpoints::of(&self.shared, top, Some(&self.repository));
        checkpoints.take(Moment::Exit, &hidden, None)?;
        let too_large = checkpoints
            .list()?
            .pop()
            .map(|it| it.too_large)
            .unwrap_or_default();
        let is_lost = |path: &PathBuf| {
            too_large
                .iter()
                .any(|it| path.starts_with(top.join(it)) || top.join(it).starts_with(path))
        };
        if let Some(path) = self.nested_repositories().into_iter().find(is_lost) {
            return Err(TaskError::Unkeepable {
                path,
                why: "it is a repository of its own, and too large to keep",
            });
        }

        files::unlock(top);
        let git = || Git::on(&self.repository.common_dir);
        // Without --force, git would run a `status` that obeys what it finds there.
        git()
            .args(["worktree", "remove", "--force"])
            .args([top])
            .run()?;
        if let Some(tip) = &branch {
            git()
                .args(["update-ref", "-d", &tip.name, &tip.commit])
                .run()?;
            let section = format!("branch.{}", tip.short());
            git()
                .args(["config", "--remove-section", &section])
                .run()
                .or_log("forget the branch's upstream");
        }
        Ok(Removed {
            worktree: top.clone(),
            branch: branch.map(|it| it.short().to_owned()),
            saved,
        })
    }

    /// The folders of those that are no submodules.
    fn nested_repositories(&self) -> Vec<PathBuf> {
        let git_dirs = Scan::of(&self.repository.worktree, &[], |_| {}).git_dirs;
        let clones = git_dirs.iter().filter(|it| it.ends_with(".git"));
        clones
            .filter_map(|it| Some(it.parent()?.to_owned()))
            .collect()
    }

    /// Unless another worktree uses it now.
    fn made_branch(&self) -> Result<Option<Tip>, TaskError> {
        let Some(name) = self.origin.made_branch.clone() else {
            return Ok(None);
        };
        if self
            .repository
            .checkout_of(&name)?
            .is_some_and(|it| it != self.repository)
        {
            return Ok(None);
        }
        Ok(self
            .repository
            .commit_of(&name)?
            .map(|commit| Tip { name, commit }))
    }

    fn unlanded(&self) -> Result<Option<String>, TaskError> {
        let paths = self.uncommitted()?;
        if !paths.is_empty() {
            return Ok(Some(format!("uncommitted changes to {}", some(&paths))));
        }
        let detached = self.head()?.filter(|_| self.repository.branch().is_none());
        for commit in self
            .made_branch()?
            .map(|it| it.commit)
            .into_iter()
            .chain(detached)
        {
            if !self.has_landed(&commit)? {
                return Ok(Some(format!("the commits up to {commit:.12}")));
            }
        }
        Ok(None)
    }

    /// On its branch, or on that one's upstream, as after a pull request.
    fn has_landed(&self, commit: &str) -> Result<bool, TaskError> {
        let Some(onto) = self.onto()? else {
            return Ok(false);
        };
        let upstream = self
            .git()
            .args(["for-each-ref", "--format=%(upstream)", &onto.name])
            .text()?;
        let upstream = if upstream.is_empty() {
            None
        } else {
            self.repository.commit_of(&upstream)?
        };
        for tip in [onto.commit].into_iter().chain(upstream) {
            let Some(base) = self.landed_part(commit, &tip)? else {
                continue;
            };
            if base == commit
                || self.combine(&base, &tip, commit)? == Ok(self.tree_of(&tip)?)
                || self.has_squash(&base, commit, &tip)?
            {
                return Ok(true);
            }
        }
        // It has no commit of its own, and began at what another ref still has.
        let holders = self
            .git()
            .args(["for-each-ref", "--count=2", "--contains", commit]);
        Ok(self.origin.start.as_deref() == Some(commit) && holders.text()?.lines().count() > 1)
    }

    /// Whether one commit of `tip` made the very changes from `base` to `head`.
    fn has_squash(&self, base: &str, head: &str, tip: &str) -> Result<bool, TaskError> {
        let ids = |commits: String| -> Result<BTreeSet<String>, TaskError> {
            let git = self.git().args([
                "diff-tree",
                "--stdin",
                "-p",
                "--full-index",
                "--no-ext-diff",
                "--no-textconv",
            ]);
            let patches = git.input(commits + "\n").run()?;
            let listed = self
                .git()
                .args(["patch-id", "--verbatim"])
                .input(patches)
                .text()?;
            Ok(listed
                .lines()
                .filter_map(|line| Some(line.split_once(' ')?.0.to_owned()))
                .collect())
        };
        let later = self
            .git()
            .args([
                "rev-list",
                "--no-merges",
                SEARCHED,
                tip,
                "--not",
                base,
                "--",
            ])
            .text()?;
        Ok(!ids(format!("{head} {base}"))?.is_disjoint(&ids(later)?))
    }

    fn hidden_now(&self) -> Result<Vec<PathBuf>, TaskError> {
        let top = &self.repository.worktree;
        let mut all = hidden_paths(top, &Hiding::default())?;
        for path in &self.hidden {
            let is_tracked = !self.git().args(["ls-files", "--", path]).run()?.is_empty();
            all.extend(
                Some(top.join(path)).filter(|it| !is_tracked && it.symlink_metadata().is_ok()),
            );
        }
        Ok(all)
    }

    fn has_twin(&self, file: &Path) -> bool {
        let path = file.strip_prefix(&self.repository.worktree).unwrap_or(file);
        let read = |top: &Path| Confined::open(top).ok()?.read(path, 16 << 20).ok()?;
        let own = read(&self.repository.worktree);
        own.is_some()
            && self
                .repository
                .siblings()
                .iter()
                .any(|top| read(top) == own)
    }

    fn save(
        &self,
        sandbox: &str,
        branch: Option<&Tip>,
        hidden: &[PathBuf],
    ) -> Result<String, TaskError> {
        let mut pending = self.pending()?;
        pending.retain(|it| !hidden.contains(&self.repository.worktree.join(&it.path)));
        let mut parents = Vec::from_iter(
            self.head()?
                .into_iter()
                .chain(branch.map(|it| it.commit.clone())),
        );
        parents.dedup();
        let commit = match &parents[..] {
            [only] if pending.is_empty() => only.clone(),
            _ => {
                let tree = Snapshot::take(self, &pending, true)?.tree;
                let git = self
                    .git()
                    .set("user.name=cofferdam")
                    .set("user.email=cofferdam@invalid");
                let git = git.args(["commit-tree", "-m", "Uncommitted work", &tree]);
                git.args(parents.iter().flat_map(|it| ["-p", it])).text()?
            }
        };
        let name = format!("{PARKING}{sandbox}/discarded/{commit:.12}");
        self.git().args(["update-ref", &name, &commit]).run()?;
        Ok(name)
    }
}
