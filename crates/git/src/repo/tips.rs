//! What a repository's names stand for, and which worktree has a branch.

use std::path::{Path, PathBuf};

use cofferdam_store::files;

use super::command::{Git, records};
use super::origin::Origin;
use super::repository::Repository;
use crate::disk::path_of;
use crate::error::Result;
use crate::refs::names::BRANCHES;

/// What git is in the middle of, by the marks in a worktree's git dir.
pub(crate) fn unfinished_in(git_dir: &Path) -> Option<&'static str> {
    let marks = [
        ("rebase-merge", "rebase"),
        ("rebase-apply", "rebase"),
        ("MERGE_HEAD", "merge"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
    ];
    let is_there = |(mark, _): &(&str, &str)| git_dir.join(mark).symlink_metadata().is_ok();
    marks
        .into_iter()
        .find(is_there)
        .map(|(_, operation)| operation)
}

impl Repository {
    /// `None` if the name stands for no commit.
    pub fn commit_of(&self, name: &str) -> Result<Option<String>> {
        let git = self
            .git()
            .args(["rev-parse", "--quiet", "--verify", "--end-of-options"]);
        let (is_known, id) = git.args([format!("{name}^{{commit}}")]).reply()?;
        Ok(is_known.then(|| String::from_utf8_lossy(&id).trim_end().to_owned()))
    }

    /// The top of each of the repository's, this one's too.
    pub fn worktrees(&self) -> Vec<PathBuf> {
        [self.siblings(), vec![self.worktree.clone()]].concat()
    }

    /// The full name of the one that is checked out.
    pub(crate) fn branch(&self) -> Option<String> {
        self.git().args(["symbolic-ref", "HEAD"]).text().ok()
    }

    pub(crate) fn main_branch(&self) -> Option<String> {
        Git::on(&self.common_dir)
            .args(["symbolic-ref", "HEAD"])
            .text()
            .ok()
    }

    pub(crate) fn unfinished(&self) -> Option<&'static str> {
        unfinished_in(&self.git_dir)
    }

    /// The worktree that has this branch, by its full name, checked out.
    pub(crate) fn checkout_of(&self, branch: &str) -> Result<Option<Self>> {
        let listed = self
            .git()
            .args(["worktree", "list", "--porcelain", "-z"])
            .run()?;
        let mut top = PathBuf::new();
        for record in records(&listed) {
            if let Some(path) = record.strip_prefix(b"worktree ") {
                top = files::real(path_of(path));
            } else if record.strip_prefix(b"branch ") == Some(branch.as_bytes())
                && let Some(found) = self.worktree_at(&top)?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub(super) fn worktree_at(&self, top: &Path) -> Result<Option<Self>> {
        if !top.join(".git").exists() {
            return Ok(None);
        }
        Ok(Self::discover(top)?.filter(|found| found.common_dir == self.common_dir))
    }

    /// The worktree that has this branch checked out, or else was made for it, as during a rebase.
    pub fn worktree_of(&self, branch: &str) -> Result<Option<PathBuf>> {
        let full = format!("{BRANCHES}{branch}");
        if let Some(found) = self.checkout_of(&full)? {
            return Ok(Some(found.worktree));
        }
        let made = |git_dir: PathBuf| {
            let marker = crate::disk::read_pointer(&git_dir.join("gitdir"), "")?;
            let origin = Origin::load(&Self {
                git_dir,
                ..self.clone()
            })
            .ok()?;
            (origin.made_branch? == full).then(|| marker.parent().map(Path::to_owned))?
        };
        Ok(files::children(&self.common_dir.join("worktrees")).find_map(made))
    }
}
