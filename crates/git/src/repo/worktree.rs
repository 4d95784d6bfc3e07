//! Finds or makes the worktree for a branch, ready to work in.

use std::io;
use std::path::{Path, PathBuf};

use cofferdam_store::confined::is_refusal;
use cofferdam_store::{Confined, Lock, files};

use super::command::{Git, records};
use super::hide;
use super::origin::Origin;
use super::repository::Repository;
use crate::disk::lock::LockFile;
use crate::disk::path_of;
use crate::error::{GitError, Result};
use crate::refs::names::{BRANCHES, REMOTES, is_ref_name};

impl Repository {
    /// The worktree that [`Self::ensure_worktree`] would give. It need not exist, and nothing is
    /// changed.
    pub fn worktree_for(&self, branch: &str, folder: &Path) -> Result<Self> {
        let full = format!("{BRANCHES}{branch}");
        if !is_ref_name(&full) || branch.starts_with('-') || ["HEAD", "@"].contains(&branch) {
            return Err(GitError::BadBranch {
                name: branch.to_owned(),
            });
        }
        let name = branch
            .replace('%', "%25")
            .replace('+', "%2b")
            .replace('/', "+");
        let place = files::real(&folder.join(self.label()).join(&name));
        if let Some(found) = self
            .checkout_of(&full)?
            .map_or_else(|| self.worktree_at(&place), |it| Ok(Some(it)))?
        {
            return Ok(found);
        }
        Ok(Self {
            worktree: place,
            git_dir: self.common_dir.join("worktrees").join(name),
            ..self.clone()
        })
    }

    /// Reuses the branch's worktree, or makes one under `folder`, and the branch too if need be,
    /// at `from`. A new one gets this worktree's ignored files that match `copy`. Also returns what the user is
    /// to be told.
    pub fn ensure_worktree(
        &self,
        branch: &str,
        from: Option<&str>,
        folder: &Path,
        copy: &[String],
    ) -> Result<(Self, Vec<String>)> {
        let patterns = hide::compile(copy)?;
        self.worktree_for(branch, folder)?;
        let shelf = folder.join(self.label());
        // The repository may be in a folder that others cannot enter.
        cofferdam_store::make_private(&shelf)?;
        // Two runs must not both make it, and neither may start in one that is half made.
        let _turn = Lock::wait(&shelf)?;
        let planned = self.worktree_for(branch, folder)?;
        let top = &planned.worktree;
        if top.join(".git").exists() && planned.git_dir.exists() {
            return Ok((planned, Vec::new()));
        }
        // A hook of the branch may be an agent's work. Filters and credential helpers stay, for
        // LFS.
        let git = || Git::within(&self.worktree).without_hooks();
        let exists = git()
            .args(["show-ref", "--verify", &format!("{BRANCHES}{branch}")])
            .run()
            .is_ok();
        let from = from.filter(|_| !exists);
        let start = from.map(|name| {
            self.commit_of(name)?.ok_or_else(|| GitError::NoCommit {
                name: name.to_owned(),
            })
        });
        let start = start.transpose()?;
        let tracked = if exists {
            None
        } else {
            self.remote_branch(branch)?
        };
        let tracked = tracked.filter(|_| start.is_none());
        // One that was deleted by hand is still listed.
        let add = git()
            .args(["worktree", "add", "--quiet"])
            .args(self.siblings().contains(top).then_some("--force"));
        let add = if exists {
            add
        } else {
            add.args(["-b", branch])
        };
        let add = add.args(tracked.is_some().then_some("--track")).args([top]);
        add.args(
            start
                .as_deref()
                .or(tracked.as_deref())
                .or(exists.then_some(branch)),
        )
        .run()?;

        let made =
            Self::discover(top)?.ok_or_else(|| GitError::NoRepository { path: top.clone() })?;
        let is_new = !exists && tracked.is_none();
        let origin = Origin {
            made_worktree: true,
            made_branch: (!exists).then(|| format!("{BRANCHES}{branch}")),
            onto: from
                .and_then(|name| self.local_branch(name))
                .or_else(|| self.branch()),
            start: made.commit_of("HEAD")?.filter(|_| is_new),
            landings: Vec::new(),
        };
        origin.save(&made)?;
        let mut notices = vec![format!("made a worktree for {branch} at {}", top.display())];
        let steps = [
            made.check_out_submodules(),
            self.copy_ignored(&patterns, top, &mut notices),
        ];
        notices.extend(
            steps.into_iter().filter_map(|step| {
                Some(format!("the new worktree is not complete: {}", step.err()?))
            }),
        );
        Ok((made, notices))
    }

    /// The full name of the branch that `name` is, or is a remote's copy of.
    fn local_branch(&self, name: &str) -> Option<String> {
        let git = self.git().args([
            "rev-parse",
            "--verify",
            "--symbolic-full-name",
            "--end-of-options",
            name,
        ]);
        let full = git.text().ok()?;
        let full = match full.strip_prefix(REMOTES) {
            Some(rest) => format!("{BRANCHES}{}", rest.split_once('/')?.1),
            None => full,
        };
        (full.starts_with(BRANCHES) && self.commit_of(&full).ok()?.is_some()).then_some(full)
    }

    /// The remote-tracking ref that a new branch of this name starts at.
    fn remote_branch(&self, branch: &str) -> Result<Option<String>> {
        let config = self.config()?.all;
        let remotes: Vec<&str> = config
            .each("remote", "url")
            .map(|(remote, _)| remote)
            .collect();
        if let Some(own) = remotes
            .iter()
            .find_map(|remote| branch.strip_prefix(remote)?.strip_prefix('/'))
        {
            return Err(GitError::RemoteBranch {
                name: branch.to_owned(),
                own: own.to_owned(),
            });
        }
        let preferred = config
            .get("checkout.defaultremote")
            .into_iter()
            .chain(["origin"]);
        let mut names = preferred
            .chain(remotes)
            .map(|remote| format!("{REMOTES}{remote}/{branch}"));
        Ok(names.find(|name| {
            self.git()
                .args(["show-ref", "--verify", name])
                .run()
                .is_ok()
        }))
    }

    /// Only those whose URL the user has accepted, with `git submodule init`.
    fn check_out_submodules(&self) -> Result<()> {
        let config = self.config()?.all;
        let accepted = self
            .declared_submodules()
            .into_iter()
            .filter(|(name, _)| config.get(&format!("submodule.{name}.url")).is_some());
        let paths: Vec<PathBuf> = accepted.map(|(_, path)| path).collect();
        if !paths.is_empty() {
            Git::within(&self.worktree)
                .without_hooks()
                .args(["submodule", "--quiet", "update", "--checkout", "--"])
                .args(paths)
                .run()?;
        }
        Ok(())
    }

    /// A sandbox may have written to either tree, so no link is followed in either.
    fn copy_ignored(
        &self,
        patterns: &globset::GlobSet,
        to: &Path,
        notices: &mut Vec<String>,
    ) -> Result<()> {
        if patterns.is_empty() {
            return Ok(());
        }
        let args = [
            "ls-files",
            "--others",
            "--ignored",
            "--exclude-standard",
            "-z",
        ];
        let listed = Git::within(&self.worktree)
            .without_hooks()
            .args(args)
            .run()?;
        let (source, target) = (Confined::open(&self.worktree)?, Confined::open(to)?);
        let wanted = |path: &&Path| {
            path.ancestors().any(|above| patterns.is_match(above))
                && to.join(path).symlink_metadata().is_err()
        };
        for path in records(&listed).map(path_of).filter(wanted) {
            let copy = || {
                let (mut file, lock) =
                    (source.file(path, u64::MAX)?, LockFile::take(&target, path)?);
                lock.file.set_permissions(file.metadata()?.permissions())?;
                io::copy(&mut file, &mut &lock.file)?;
                lock.commit(&[], None)
            };
            match copy() {
                Err(error) if is_refusal(&error) => {
                    notices.push(format!("{} was not copied: {error}", path.display()))
                }
                copied => copied?,
            }
        }
        Ok(())
    }
}
