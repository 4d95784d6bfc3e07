//! The paths in a workspace that the host's git runs or obeys, and that a sandbox therefore may not
//! change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cofferdam_spec::Content;
use cofferdam_store::files;

use crate::error::{GitError, Result};
use crate::repo::repository::{HostConfig, Repository};

const MAX_LINKS: usize = 40;

/// In rising order of strictness.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Guard {
    /// The sandbox changes a copy of the folder, so that git inside can.
    Copied,
    ReadOnly,
    Hidden,
}

pub(crate) struct Guards<'a> {
    workspace: &'a Path,
    git_dirs: &'a [PathBuf],
    paths: BTreeMap<PathBuf, Guard>,
}

impl<'a> Guards<'a> {
    pub(crate) fn new(workspace: &'a Path, git_dirs: &'a [PathBuf]) -> Self {
        Self {
            workspace,
            git_dirs,
            paths: BTreeMap::new(),
        }
    }

    /// Whether the workspace's mount shows this path, and no private git dir covers it.
    pub(crate) fn exposes(&self, path: &Path) -> bool {
        let covers =
            |git_dir: &PathBuf| git_dir.starts_with(self.workspace) && path.starts_with(git_dir);
        path.starts_with(self.workspace) && !self.git_dirs.iter().any(covers)
    }

    pub(crate) fn add(&mut self, path: &Path, guard: Guard) {
        let held = self.paths.entry(path.to_owned()).or_insert(guard);
        *held = guard.max(*held);
    }

    fn above<'p>(&'p self, path: &'p Path) -> impl Iterator<Item = Guard> + 'p {
        path.ancestors()
            .skip(1)
            .filter_map(|above| self.paths.get(above).copied())
    }

    /// Without those that lie in a hidden folder.
    pub(crate) fn list(&self) -> impl Iterator<Item = (&PathBuf, Guard)> {
        let visible = self
            .paths
            .iter()
            .filter(|(path, _)| self.above(path).all(|guard| guard != Guard::Hidden));
        visible.map(|(path, guard)| (path, *guard))
    }

    pub(crate) fn protect(&mut self, repository: &Repository, config: &HostConfig) -> Result<()> {
        let hooks = self.resolve(&config.hooks(repository))?;
        if hooks == repository.worktree || (self.exposes(&hooks) && hooks.is_file()) {
            return Err(GitError::Unguardable {
                path: hooks,
                why: "core.hooksPath is no folder of its own",
            });
        } else if self.exposes(&hooks) {
            // Husky generates `.husky/_`, whose hooks run the scripts in `.husky`.
            let husky = hooks
                .parent()
                .filter(|parent| hooks.ends_with("_") && *parent != repository.worktree);
            self.add(husky.unwrap_or(&hooks), Guard::Copied);
        }
        for hook in files::children(&hooks).filter(|hook| hook.is_symlink()) {
            self.protect_file(&hook)?;
        }
        for file in &config.files {
            self.protect_file(file)?;
        }
        Ok(())
    }

    fn protect_file(&mut self, path: &Path) -> Result<()> {
        let file = self.resolve(path)?;
        if !self.exposes(&file) {
            return Ok(());
        } else if !file.exists() || file == self.workspace {
            return Err(GitError::Unguardable {
                path: file,
                why: "there is no such file yet",
            });
        }
        if self.above(&file).all(|guard| guard != Guard::Copied) {
            self.add(&file, Guard::ReadOnly);
        }
        Ok(())
    }

    /// Follows links. A link cannot be mounted on, so one that the sandbox could change is an
    /// error.
    fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let mut current = path.to_owned();
        for _ in 0..MAX_LINKS {
            let Some(link) = current.ancestors().filter(|part| part.is_symlink()).last() else {
                break;
            };
            let folder = files::real(link.parent().unwrap_or(link));
            let place = folder.join(link.file_name().unwrap_or_default());
            if self.exposes(&place) && self.above(&place).next().is_none() {
                return Err(GitError::Unguardable {
                    path: place,
                    why: "it is a symbolic link",
                });
            }
            current = folder
                .join(fs_err::read_link(link)?)
                .join(current.strip_prefix(link).unwrap_or(link))
                .components()
                .collect();
        }
        Ok(files::tidy(&current))
    }

    /// Mounts each folder between the workspace and a mount on itself. Otherwise the sandbox could
    /// rename that folder, and put its own in its place.
    pub(crate) fn anchor(&self, mounts: &mut BTreeMap<PathBuf, Content>) {
        let between = mounts.keys().flat_map(|target| target.ancestors().skip(1));
        let movable = |folder: &&Path| {
            *folder != self.workspace && self.exposes(folder) && self.above(folder).next().is_none()
        };
        for folder in between
            .filter(movable)
            .map(Path::to_owned)
            .collect::<Vec<_>>()
        {
            mounts.entry(folder.clone()).or_insert(Content::Bind {
                source: folder,
                read_only: false,
            });
        }
    }
}
