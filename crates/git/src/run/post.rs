//! Judges each change in the workspace during a run: does it leave a wall open, or arm something?

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cofferdam_diagnostic::log::OrLog;
use globset::GlobSet;

use crate::disk::Stamp;
use crate::error::Result;
use crate::repo::credentials;
use crate::repo::hide::{self, Hiding};
use crate::repo::repository::Repository;
use crate::repo::scan::{self, Scan};
use crate::state::checkout::Checkout;

/// Who made the change that has just been seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Author {
    Host,
    /// It was writing at the time.
    Sandbox,
    Unknown,
}

/// A path that needs its mount again, or for the first time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Breach {
    pub path: PathBuf,
    /// Otherwise it is to be read-only.
    pub hides: bool,
    pub is_new: bool,
}

/// An inode's number can be used again, but not with its time of birth.
type Identity = Option<(u64, Option<SystemTime>)>;

fn identity(path: &Path) -> Identity {
    let found = path.symlink_metadata().ok()?;
    Some((found.ino(), found.created().ok()))
}

pub(super) struct Post {
    pub(super) workspace: PathBuf,
    repositories: Vec<Repository>,
    hiding: Hiding,
    globs: GlobSet,
    /// Whether each is hidden, and the file that its mount is on.
    guarded: BTreeMap<PathBuf, (bool, Identity)>,
    /// The credential files that need no mask, as they were then.
    passed: HashMap<PathBuf, Stamp>,
}

/// What some changes call for.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) breaches: Vec<Breach>,
    pub(super) git_dirs: Vec<PathBuf>,
}

impl Post {
    pub(super) fn new(
        workspace: &Path,
        checkouts: &[Checkout],
        hiding: &Hiding,
        guarded: BTreeMap<PathBuf, bool>,
    ) -> Result<Self> {
        let identified = |(path, hides): (PathBuf, bool)| (path.clone(), (hides, identity(&path)));
        Ok(Self {
            workspace: workspace.to_owned(),
            repositories: checkouts.iter().map(|it| it.repository.clone()).collect(),
            globs: hide::compile(&hiding.hide)?,
            hiding: hiding.clone(),
            guarded: guarded.into_iter().map(identified).collect(),
            passed: HashMap::new(),
        })
    }

    pub(super) fn guarded(&self) -> BTreeMap<PathBuf, bool> {
        self.guarded
            .iter()
            .map(|(path, (hides, _))| (path.clone(), *hides))
            .collect()
    }

    /// Each of `changed` is a file, or a folder with all that is in it. `enter` is called for each
    /// folder whose changes matter, and `author` when that does.
    pub(super) fn judge(
        &mut self,
        changed: &[PathBuf],
        mut enter: impl FnMut(&Path),
        author: impl Fn() -> Author,
    ) -> Findings {
        let (mut findings, mut scan) = (Findings::default(), Scan::default());
        for (path, (hides, known)) in &self.guarded {
            if changed.iter().any(|it| path.starts_with(it))
                && identity(path).is_some_and(|it| Some(it) != *known)
            {
                findings.breaches.push(Breach {
                    path: path.clone(),
                    hides: *hides,
                    is_new: false,
                });
            }
        }
        let git_dirs = self.repositories.iter().map(|it| &it.common_dir);
        let skipped = Vec::from_iter(git_dirs.chain(self.guarded.keys()).cloned());
        let mut new = Vec::new();
        for path in changed
            .iter()
            .filter(|path| !skipped.iter().any(|it| path.starts_with(it)))
        {
            let Ok(found) = path.symlink_metadata() else {
                continue;
            };
            if let Some(git_dir) = nested_git_dir(path) {
                enter(&git_dir.join("hooks"));
                findings.git_dirs.push(git_dir.to_owned());
            } else if found.is_dir() && !path.parent().is_some_and(|it| it.ends_with(".git")) {
                scan.extend(Scan::of(path, &skipped, &mut enter));
                new.extend(self.matches_below(path, &skipped));
            } else if self.is_named(path) {
                new.push(path.clone());
            } else if path.ends_with(".git") {
                scan.worktrees.extend(path.parent().map(Path::to_owned));
            } else if credentials::holds_one(path) {
                scan.credentials.push(path.clone());
            }
        }
        for git_dir in scan.git_dirs {
            enter(&git_dir.join("hooks"));
            findings.git_dirs.push(git_dir);
        }
        new.extend(self.siblings(scan.worktrees));
        scan.credentials.retain(|path| !skipped.contains(path));
        new.extend(self.hosts_credentials(scan.credentials, &author));
        new.sort();
        new.dedup_by(|later, earlier| later.starts_with(earlier));
        findings.breaches.extend(new.into_iter().map(|path| Breach {
            path,
            hides: true,
            is_new: true,
        }));
        for Breach { path, hides, .. } in &findings.breaches {
            self.guarded.insert(path.clone(), (*hides, identity(path)));
        }
        findings.git_dirs.sort();
        findings.git_dirs.dedup();
        findings
    }

    fn is_named(&self, path: &Path) -> bool {
        !path.is_symlink() && hide::matches_within(&self.globs, &self.workspace, path)
    }

    fn matches_below(&self, folder: &Path, skipped: &[PathBuf]) -> Vec<PathBuf> {
        if self.globs.is_empty() {
            return Vec::new();
        }
        let is_open = |entry: &walkdir::DirEntry| {
            entry.file_name() != ".git" && !skipped.iter().any(|it| it == entry.path())
        };
        let walk = walkdir::WalkDir::new(folder)
            .into_iter()
            .filter_entry(is_open);
        let paths = walk.flatten().map(walkdir::DirEntry::into_path);
        paths.filter(|path| self.is_named(path)).collect()
    }

    /// One that was added inside is not in the host's repository.
    fn siblings(&self, mut tops: Vec<PathBuf>) -> Vec<PathBuf> {
        tops.retain(|top| *top != self.workspace);
        if !tops.is_empty() {
            let known = Vec::from_iter(self.repositories.iter().flat_map(Repository::siblings));
            tops.retain(|top| known.contains(top));
        }
        tops
    }

    /// The sandbox keeps those that it seems to have written itself.
    fn hosts_credentials(
        &mut self,
        mut files: Vec<PathBuf>,
        author: impl Fn() -> Author,
    ) -> Vec<PathBuf> {
        let stamp = |path: &Path| path.symlink_metadata().ok().as_ref().map(Stamp::of);
        files.retain(|path| self.passed.get(path).copied() != stamp(path));
        self.passed.extend(
            files
                .iter()
                .filter_map(|path| Some((path.clone(), stamp(path)?))),
        );
        if !files.is_empty() && author() == Author::Sandbox {
            files.retain(|path| credentials::holds_issued_token(path));
        }
        let repositories = Vec::from_iter(&self.repositories);
        let untracked = self
            .hiding
            .untracked(files.clone(), &self.workspace, &repositories);
        untracked
            .or_log("tell which files git tracks")
            .unwrap_or(files)
    }
}

/// The one that this path arms, or completes.
fn nested_git_dir(path: &Path) -> Option<&Path> {
    let mut above = path.ancestors().skip(1);
    let is_part = ["HEAD", "commondir", "config", "hooks", "objects"]
        .iter()
        .any(|it| path.ends_with(it));
    let folder = above.next()?;
    let git_dir = if folder.ends_with("hooks") {
        above.next()?
    } else {
        Some(folder).filter(|_| is_part)?
    };
    scan::is_git_dir(git_dir).then_some(git_dir)
}
