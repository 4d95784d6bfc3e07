//! Where a project's configuration is, and which files belong to the project.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cofferdam_git::Workspace;
use cofferdam_store::files::tidy;

use crate::ProjectError;

const FOLDER: &str = ".devcontainer";
const FILE: &str = "devcontainer.json";
const GIT_CONFIGS: [&str; 3] = [".gitconfig", ".git-credentials", ".config/git"];

/// Every path is real: absolute, with no links.
#[derive(Debug, Clone)]
pub(crate) struct Location {
    pub(crate) file: PathBuf,
    /// The folder that the configuration describes.
    pub(crate) folder: PathBuf,
    /// The worktree's top.
    pub(crate) root: PathBuf,
    /// What all of a repository's worktrees have in common.
    pub(crate) git_dir: Option<PathBuf>,
}

impl Location {
    /// The file that the user chose, or the nearest one from the working directory up to the
    /// worktree's top.
    pub(crate) fn find(
        workspace: &Workspace,
        chosen: Option<&Path>,
    ) -> Result<Option<Self>, ProjectError> {
        let root = &workspace.root;
        let (file, folder) = if let Some(chosen) = chosen {
            // A sandbox can turn a file of the worktree into a link to another project's
            // configuration.
            let is_inside = tidy(&std::path::absolute(chosen)?).starts_with(root);
            let file = confine(chosen, |real| !is_inside || real.starts_with(root))?;
            let owner = file
                .ancestors()
                .find(|path| path.ends_with(FOLDER) || path.ends_with(".devcontainer.json"));
            let folder = owner
                .and_then(Path::parent)
                .filter(|folder| folder.starts_with(root))
                .unwrap_or(root);
            (file.clone(), folder.to_owned())
        } else {
            let folders = workspace
                .cwd
                .ancestors()
                .take_while(|folder| folder.starts_with(root));
            let mut candidates = folders.map(|folder| (configs_in(folder), folder));
            let Some((files, folder)) = candidates.find(|(files, _)| !files.is_empty()) else {
                return Ok(None);
            };
            let [file] = &files[..] else {
                return Err(ProjectError::Ambiguous(files));
            };
            (
                confine(file, |real| real.starts_with(root))?,
                folder.to_owned(),
            )
        };
        Ok(Some(Self {
            file,
            folder,
            ..Self::bare(workspace)
        }))
    }

    /// Where a configuration would be.
    pub(crate) fn bare(workspace: &Workspace) -> Self {
        let root = workspace.root.clone();
        let git_dir = workspace
            .repository
            .as_ref()
            .map(|found| found.common_dir().to_owned());
        Self {
            file: root.join(FOLDER).join(FILE),
            folder: root.clone(),
            git_dir,
            root,
        }
    }

    /// What names the repository in all of its worktrees.
    pub(crate) fn repository(&self) -> &Path {
        self.git_dir.as_ref().unwrap_or(&self.root)
    }

    pub(crate) fn config_folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.root)
    }

    /// A configuration that the user keeps outside the worktree brings its own folder with it.
    pub(crate) fn holds(&self, real: &Path) -> bool {
        real.starts_with(&self.root)
            || (!self.file.starts_with(&self.root) && real.starts_with(self.config_folder()))
    }

    /// The real path of something that must be the project's own.
    pub(crate) fn own(&self, path: &Path) -> Result<PathBuf, ProjectError> {
        confine(path, |real| self.holds(real))
    }

    /// Whether no build may read it: git's own files, which may hold credentials, and what is
    /// `hidden`.
    pub(crate) fn bars(&self, path: &Path, hidden: &[PathBuf]) -> bool {
        let is_git_config =
            || !self.holds(path) && GIT_CONFIGS.iter().any(|name| path.ends_with(name));
        let is_git_dir = path.ends_with(".git") || self.git_dir.as_deref() == Some(path);
        is_git_dir || is_git_config() || hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    pub(crate) fn all_short(&self, paths: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        paths
            .iter()
            .map(|path| self.short(path).to_owned())
            .collect()
    }

    /// As it is shown: from the worktree's top, where it is within.
    pub(crate) fn short<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }
}

pub(super) fn configs_in(folder: &Path) -> Vec<PathBuf> {
    let usual = [
        folder.join(FOLDER).join(FILE),
        folder.join(".devcontainer.json"),
    ];
    if let Some(file) = usual
        .into_iter()
        .find(|file| file.symlink_metadata().is_ok())
    {
        return vec![file];
    }
    let named = folder
        .join(FOLDER)
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    let mut files: Vec<_> = named
        .map(|entry| entry.path().join(FILE))
        .filter(|file| file.exists())
        .collect();
    files.sort();
    files
}

fn confine(path: &Path, holds: impl Fn(&Path) -> bool) -> Result<PathBuf, ProjectError> {
    let real = fs_err::canonicalize(path)?;
    if holds(&real) {
        Ok(real)
    } else {
        Err(ProjectError::Outside {
            path: path.to_owned(),
            real,
        })
    }
}
