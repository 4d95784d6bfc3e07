//! The work in one worktree, as its user reviews it, lands it and clears it away.
//!
//! A sandbox may have written anything there, so git is kept from running what a file selects.

mod diff;
mod error;
mod hazards;
mod landing;
mod merge;
mod removal;
mod snapshot;
mod status;

use std::path::{Path, PathBuf};

pub use self::diff::{ChangedFile, Diff};
pub use self::error::TaskError;
pub use self::landing::{Landing, Merged};
pub use self::merge::Method;
pub use self::removal::Removed;
pub use self::status::Progress;
use crate::checkpoint::Checkpoints;
use crate::error::Result;
use crate::refs::names::BRANCHES;
use crate::repo::command::Git;
use crate::repo::origin::Origin;
use crate::repo::repository::{HostConfig, Repository};

pub struct Task {
    repository: Repository,
    config: HostConfig,
    origin: Origin,
    /// As in an [`crate::IsolationPlan`].
    shared: PathBuf,
    /// What the last run could not see, by path in the worktree.
    hidden: Vec<String>,
}

/// A branch's full name, and its commit.
struct Tip {
    name: String,
    commit: String,
}

impl Tip {
    fn short(&self) -> &str {
        self.name.strip_prefix(BRANCHES).unwrap_or(&self.name)
    }
}

impl Task {
    /// `began` is the commit that its run began at. It counts in a main checkout, which has no
    /// branch to land on.
    pub fn open(repository: &Repository, shared: &Path, began: Option<String>) -> Result<Self> {
        let mut origin = Origin::load(repository)?;
        if !repository.is_linked() {
            origin.start = began;
        }
        let checkpoints = Checkpoints::with(shared, &repository.worktree, Vec::new());
        let last = checkpoints.list().unwrap_or_default().pop();
        Ok(Self {
            config: repository.config()?,
            repository: repository.clone(),
            origin,
            shared: shared.to_owned(),
            hidden: last.map(|it| it.hidden).unwrap_or_default(),
        })
    }

    /// Whether cofferdam made its worktree.
    pub fn is_made(&self) -> bool {
        self.origin.made_worktree
    }

    /// Its name on a command line.
    pub fn word(&self) -> String {
        shlex::try_quote(&self.label())
            .unwrap_or_default()
            .into_owned()
    }

    /// It takes no lock, and runs no merge driver, and no filter but the user's LFS.
    fn git(&self) -> Git {
        let mut git = self.repository.git().work_tree(&self.repository.worktree);
        for setting in &self.config.all.0 {
            git = match setting.parts() {
                ("filter", Some(name), _) if name != "lfs" => git
                    .set(&format!("filter.{name}.process="))
                    .set(&format!("filter.{name}.required=false")),
                ("merge", Some(name), "driver") if setting.value != "true" => {
                    git.set(&format!("merge.{name}.driver=false"))
                }
                _ => git,
            };
        }
        git.env("GIT_OPTIONAL_LOCKS", "0").bounded()
    }

    fn head(&self) -> Result<Option<String>> {
        self.repository.commit_of("HEAD")
    }

    /// What the user calls it.
    fn label(&self) -> String {
        let branch = self.repository.branch();
        match branch.as_ref().or(self.origin.made_branch.as_ref()) {
            Some(name) => name.trim_start_matches(BRANCHES).to_owned(),
            None => cofferdam_spec::Name::of_workspace(&self.repository.worktree).to_string(),
        }
    }

    /// The branch that it started from. If that is not known or is gone, the main checkout's.
    fn onto(&self) -> Result<Option<Tip>> {
        let usual = || self.repository.main_branch();
        let own = self.repository.branch();
        let names = [self.origin.onto.clone(), usual()].into_iter().flatten();
        for name in names.filter(|name| Some(name) != own.as_ref()) {
            if let Some(commit) = self.repository.commit_of(&name)? {
                return Ok(Some(Tip { name, commit }));
            }
        }
        Ok(None)
    }

    fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        let git = self.git().args(["merge-base", "--is-ancestor"]);
        Ok(self.repository.commit_of(older)?.is_some() && git.args([older, newer]).answer()?)
    }

    /// The newest commit of `head` whose changes `onto` has, by a squash too.
    fn landed_part(&self, head: &str, onto: &str) -> Result<Option<String>> {
        let (_, shared) = self.git().args(["merge-base", head, onto]).reply()?;
        let mut newest = Some(String::from_utf8_lossy(&shared).trim().to_owned());
        newest.take_if(|it| it.is_empty());
        for landed in self.origin.landings.iter().rev() {
            if self.is_ancestor(&landed.result, onto)? && self.is_ancestor(&landed.commit, head)? {
                return self.later(newest, &landed.commit);
            }
        }
        Ok(newest)
    }

    fn later(&self, one: Option<String>, other: &str) -> Result<Option<String>> {
        Ok(match one {
            Some(one) if !self.is_ancestor(&one, other)? => Some(one),
            _ => Some(other.to_owned()),
        })
    }

    /// The commit after which the task's own work begins.
    fn base(&self) -> Result<Option<String>> {
        let Some(head) = self.head()? else {
            return Ok(None);
        };
        let landed = match self.onto()? {
            Some(onto) => self.landed_part(&head, &onto.commit)?,
            None => None,
        };
        match &self.origin.start {
            // All that a merge would land is to be shown.
            _ if self.repository.is_linked() && landed.is_some() => Ok(landed),
            Some(start) if self.is_ancestor(start, &head)? => self.later(landed, start),
            Some(start) if landed.is_none() => Ok(self.repository.commit_of(start)?.or(Some(head))),
            _ => Ok(landed.or(Some(head))),
        }
    }

    /// Those whose settings no sandbox can have written, each with its path in the worktree.
    fn submodules(&self) -> Result<Vec<(PathBuf, Self)>> {
        let mut all = self.repository.submodules();
        all.retain(|it| it.common_dir.starts_with(&self.repository.common_dir));
        let open = |it: &Repository| {
            let path = it.worktree.strip_prefix(&self.repository.worktree);
            let task = Self::open(it, &self.shared, None)?;
            Ok((path.unwrap_or(&it.worktree).to_owned(), task))
        };
        all.iter().map(open).collect()
    }
}
