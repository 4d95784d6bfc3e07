//! Decides what is mounted where. It reads the host, and changes nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cofferdam_spec::{Content, Mount, Role};
use cofferdam_store::files;

use super::clones;
use super::guards::{Guard, Guards};
use crate::disk;
use crate::error::Result;
use crate::objects::lfs;
use crate::repo::hide::{self, Hiding};
use crate::repo::repository::{HostConfig, Repository};
use crate::repo::scan::Scan;
use crate::state::checkout::Checkout;

const PINS_INSIDE: &str = "/.cofferdam/git";
const MAX_DEPTH: usize = 8;

/// What a sandbox works on.
#[derive(Debug, Clone, Copy)]
pub struct IsolationPlan<'a> {
    /// The sandbox's name, which must be fit for a part of a ref's.
    pub sandbox: &'a str,
    pub workspace: &'a Path,
    pub repository: Option<&'a Repository>,
    /// A folder for our files, which no sandbox can reach.
    pub store: &'a Path,
    /// Another, for what outlasts the sandbox: checkpoints, and packs that others use too.
    pub shared: &'a Path,
    pub hide: &'a Hiding,
    /// The program inside that has the host sign, if it may.
    pub signing: Option<&'a str>,
}

/// By target. They go on top of the workspace, which is mounted at its own path.
pub(crate) type Mounts = BTreeMap<PathBuf, Content>;

fn writable(source: PathBuf) -> Content {
    Content::Bind {
        source,
        read_only: false,
    }
}

fn read_only(source: PathBuf) -> Content {
    Content::Bind {
        source,
        read_only: true,
    }
}

pub(crate) fn listed(mounts: Mounts) -> Vec<Mount> {
    mounts
        .into_iter()
        .map(|(target, content)| Mount {
            content,
            target,
            role: Role::Git,
        })
        .collect()
}

#[derive(Default)]
pub(crate) struct Layout {
    pub(crate) checkouts: Vec<(Checkout, HostConfig)>,
    pub(crate) mounts: Mounts,
    /// Folders in the workspace, each with the copy that takes its place inside.
    pub(crate) copies: Vec<(PathBuf, PathBuf)>,
    /// Each path of the workspace that is guarded, and whether it is hidden.
    pub(crate) guarded: BTreeMap<PathBuf, bool>,
    /// Those of them that are hidden unasked.
    pub(crate) credentials: Vec<PathBuf>,
    pub(crate) notices: Vec<String>,
}

impl IsolationPlan<'_> {
    pub fn mounts(&self) -> Result<Vec<Mount>> {
        Ok(listed(self.layout()?.mounts))
    }

    /// Its mode keeps it empty. On a read-only mount, `chown -R` would fail.
    pub fn empty_file(&self) -> PathBuf {
        self.store.join("empty")
    }

    fn copy_of(&self, hooks: &Path) -> PathBuf {
        self.store
            .join(format!("hooks-{}", disk::digest(disk::bytes_of(hooks))))
    }

    pub(crate) fn layout(&self) -> Result<Layout> {
        let mut layout = Layout::default();
        if let Some(repository) = self.repository {
            self.add_checkout(repository, 0, &mut layout.checkouts)?;
        }
        let repositories = || {
            layout
                .checkouts
                .iter()
                .map(|(checkout, _)| &checkout.repository)
        };
        let git_dirs: Vec<PathBuf> = repositories()
            .map(|repository| repository.common_dir.clone())
            .collect();
        let mut guards = Guards::new(self.workspace, &git_dirs);
        let siblings: Vec<PathBuf> = repositories()
            .flat_map(Repository::siblings)
            .filter(|top| guards.exposes(top))
            .collect();
        for top in siblings.iter().filter(|top| top.is_dir()) {
            guards.add(top, Guard::Hidden);
        }
        let mut skipped = [git_dirs.clone(), siblings].concat();
        let mut hidden = hide::find(
            self.workspace,
            &self.hide.hide,
            &skipped,
            &mut layout.notices,
        )?;
        for path in &hidden {
            guards.add(path, Guard::Hidden);
        }
        skipped.extend(hidden.iter().cloned());
        let Scan {
            credentials: mut found,
            git_dirs: nested,
            ..
        } = Scan::of(self.workspace, &skipped, |_| {});
        found.retain(|path| !hidden.contains(path));
        let credentials =
            self.hide
                .untracked(found, self.workspace, &Vec::from_iter(repositories()))?;
        hidden.extend(credentials.iter().cloned());

        for (checkout, config) in &mut layout.checkouts {
            let relative = hidden
                .iter()
                .filter_map(|path| path.strip_prefix(&checkout.repository.worktree).ok());
            checkout.hidden = relative.map(Path::to_owned).collect();
            guards.protect(&checkout.repository, config)?;
            layout.mounts.extend(mounts_of(checkout, config));
        }
        for (path, guard) in guards.list() {
            let source = match guard {
                Guard::ReadOnly => read_only(path.clone()),
                Guard::Hidden if path.is_dir() => Content::Hide,
                Guard::Hidden => writable(self.empty_file()),
                Guard::Copied => {
                    let copy = self.copy_of(path);
                    layout.copies.push((path.clone(), copy.clone()));
                    writable(copy)
                }
            };
            layout.mounts.insert(path.clone(), source);
            layout.guarded.insert(path.clone(), guard == Guard::Hidden);
        }
        guards.anchor(&mut layout.mounts);
        // These are known by their names wherever they move, and an anchor would break `git mv`.
        for path in &credentials {
            layout
                .mounts
                .insert(path.clone(), writable(self.empty_file()));
            layout.guarded.insert(path.clone(), true);
        }
        layout.credentials = credentials;
        for hooks in clones::hooks_folders(self.store, nested) {
            let copy = self.copy_of(&hooks);
            layout.mounts.insert(hooks.clone(), writable(copy.clone()));
            layout.guarded.insert(hooks.clone(), false);
            layout.copies.push((hooks, copy));
        }
        Ok(layout)
    }

    /// Adds a worktree, and then each of its submodules that is checked out.
    fn add_checkout(
        &self,
        repository: &Repository,
        depth: usize,
        checkouts: &mut Vec<(Checkout, HostConfig)>,
    ) -> Result<()> {
        let submodules = if depth < MAX_DEPTH {
            repository.submodules()
        } else {
            Vec::new()
        };
        let key = disk::digest(disk::bytes_of(&repository.git_dir));
        let folder = self.store.join(format!("repository-{key}"));
        let relative = |submodule: &Repository| {
            Some(
                submodule
                    .worktree
                    .strip_prefix(&repository.worktree)
                    .ok()?
                    .to_owned(),
            )
        };
        let checkout = Checkout {
            sandbox: self.sandbox.to_owned(),
            repository: repository.clone(),
            published: self
                .shared
                .join("objects")
                .join(disk::digest(disk::bytes_of(&repository.common_dir))),
            pin: folder.join("pin"),
            pin_inside: Path::new(PINS_INSIDE).join(key).join("objects"),
            folder,
            submodules: submodules.iter().filter_map(relative).collect(),
            hidden: Vec::new(),
        };
        checkouts.push((checkout, repository.config()?));
        for submodule in &submodules {
            if checkouts
                .iter()
                .all(|(checkout, _)| checkout.repository.common_dir != submodule.common_dir)
            {
                self.add_checkout(submodule, depth + 1, checkouts)?;
            }
        }
        Ok(())
    }
}

fn mounts_of(checkout: &Checkout, config: &HostConfig) -> Mounts {
    let Repository {
        worktree,
        common_dir,
        git_dir,
        ..
    } = &checkout.repository;
    let mut mounts = Mounts::new();
    mounts.extend([
        (common_dir.clone(), writable(checkout.private())),
        (checkout.pin_inside.clone(), read_only(checkout.pin.clone())),
    ]);
    if *git_dir != worktree.join(".git") {
        // Our own file, since the host's may spell the path through a link that the sandbox lacks.
        mounts.insert(worktree.join(".git"), writable(checkout.git_file()));
    }
    let large_files = lfs::objects(&checkout.repository, &config.all);
    if large_files.is_dir() {
        // Git LFS looks for files beside each alternate.
        mounts.insert(
            checkout.pin_inside.with_file_name("lfs/objects"),
            read_only(files::real(&large_files)),
        );
    }
    mounts
}
