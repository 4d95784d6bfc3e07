//! Finds the repository around a folder, and reads what the host's git is set to do in it.

use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Confined, files};
use serde::{Deserialize, Serialize};

use super::command::{Git, records};
use super::config::{Config, Setting};
use crate::disk::{self, path_of};
use crate::error::{GitError, Result};

/// One worktree of a repository. Every path is a real one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    pub(crate) worktree: PathBuf,
    pub(crate) common_dir: PathBuf,
    /// Holds this worktree's HEAD and index. In a primary checkout it is the common dir.
    pub(crate) git_dir: PathBuf,
    pub(crate) object_format: String,
}

/// The host's settings for one worktree.
#[derive(Debug, Clone, Default)]
pub(crate) struct HostConfig {
    pub(crate) all: Config,
    /// Every file that is read, or would be if it existed or its condition held.
    pub(crate) files: Vec<PathBuf>,
    /// Whether `core.hooksPath` is the user's, for all repositories.
    pub(crate) global_hooks: bool,
}

impl HostConfig {
    /// The folder whose hooks the host's git runs.
    pub(crate) fn hooks(&self, repository: &Repository) -> PathBuf {
        self.all.path("core.hookspath").map_or_else(
            || repository.common_dir.join("hooks"),
            |path| repository.worktree.join(path),
        )
    }

    /// `core.hooksPath`, if it leads into the worktree and so holds inside too.
    pub(crate) fn hooks_path(&self, repository: &Repository) -> Option<String> {
        let hooks = files::real(&self.hooks(repository));
        let within = hooks
            .strip_prefix(&repository.worktree)
            .ok()
            .filter(|path| !path.starts_with(".git"));
        within
            .filter(|_| self.all.get("core.hookspath").is_some())
            .map(|path| path.to_string_lossy().into_owned())
    }
}

impl Repository {
    /// `None` if `folder`, a real path, is in no repository.
    pub fn discover(folder: &Path) -> Result<Option<Self>> {
        let marked = |above: &Path| above.join(".git").symlink_metadata().is_ok();
        let bare = |above: &Path| {
            ["HEAD", "objects", "refs"]
                .iter()
                .all(|name| above.join(name).exists())
        };
        let Some(top) = folder
            .ancestors()
            .find(|above| marked(above) || bare(above))
        else {
            return Ok(None);
        };
        let refuse = |why, remedy| {
            Err(GitError::Layout {
                path: top.to_owned(),
                why,
                remedy,
            })
        };
        if top.join(".git").is_symlink() {
            return refuse(
                "its .git is a symbolic link",
                "replace the link with the folder that it leads to",
            );
        }
        let asked = [
            "--is-inside-work-tree",
            "--show-object-format",
            "--git-common-dir",
            "--git-dir",
            "--show-cdup",
        ];
        let answer = match Git::within(top)
            .args(["rev-parse", "--path-format=absolute"])
            .args(asked)
            .run()
        {
            // An empty `.git` folder means nothing to git.
            Err(GitError::Failed { stderr, .. })
                if stderr.contains("not a git repository (or any") =>
            {
                return Ok(None);
            }
            answer => answer?,
        };
        let lines: Vec<&[u8]> = answer.split(|byte| *byte == b'\n').collect();
        let repository = match lines[..] {
            [b"true", format, common_dir, git_dir, up, b""] => Self {
                worktree: files::tidy(&top.join(path_of(up))),
                common_dir: files::real(path_of(common_dir)),
                git_dir: files::real(path_of(git_dir)),
                object_format: String::from_utf8_lossy(format).into_owned(),
            },
            [b"true", ..] => {
                return refuse(
                    "a path of it holds a line break, or git is too old",
                    "rename it, or install git 2.36",
                );
            }
            _ => {
                return refuse(
                    "it is a git dir or a bare repository, not a worktree",
                    "run in one of its worktrees",
                );
            }
        };
        repository.check_claim()?;
        Ok(Some(repository))
    }

    /// A `.git` file can name any repository on the host, so the repository must name the worktree
    /// too.
    fn check_claim(&self) -> Result<()> {
        let marker = self.worktree.join(".git");
        let refuse = |why, remedy| {
            Err(GitError::Layout {
                path: marker.clone(),
                why,
                remedy,
            })
        };
        if self.is_linked() {
            let registered = self.git_dir.parent() == Some(&self.common_dir.join("worktrees"));
            if !registered
                || disk::read_pointer(&self.git_dir.join("gitdir"), "").as_ref() != Some(&marker)
            {
                return refuse(
                    "its repository does not list this worktree",
                    "if you moved it, run `git worktree repair`",
                );
            }
        } else if self.git_dir != marker {
            let named = self
                .config()?
                .all
                .path("core.worktree")
                .map(|path| files::real(&self.git_dir.join(path)));
            if named.as_ref() != Some(&self.worktree) || !marker.is_file() {
                return refuse(
                    "it leads to a separate git dir that does not name this worktree",
                    "if that repository is this folder's, run `git config core.worktree \"$PWD\"` at its top",
                );
            }
        }
        Ok(())
    }

    pub fn worktree(&self) -> &Path {
        &self.worktree
    }

    /// The git dir that all worktrees share.
    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    /// The git dir that holds this worktree's HEAD and index.
    pub fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    /// The fetch and push URLs of every remote, as a sandbox sees them: without credentials.
    pub fn remote_urls(&self) -> Result<Vec<String>> {
        let config = self.config()?.all.for_sandbox();
        Ok(config
            .each("remote", "url")
            .chain(config.each("remote", "pushurl"))
            .map(|(_, url)| url.to_owned())
            .collect())
    }

    /// A name for this repository that is the same from each of its worktrees, and fit for a
    /// folder.
    pub fn label(&self) -> String {
        let visible = |name: &&std::ffi::OsStr| !name.as_encoded_bytes().starts_with(b".");
        let name = self
            .common_dir
            .iter()
            .rfind(visible)
            .unwrap_or_default()
            .to_string_lossy();
        let fit = name
            .trim_end_matches(".git")
            .chars()
            .filter(|c| c.is_alphanumeric() || "-_".contains(*c));
        let name: String = fit.take(40).collect();
        format!(
            "{name}-{}",
            cofferdam_store::digest(disk::bytes_of(&self.common_dir), 8)
        )
    }

    pub(crate) fn oid_length(&self) -> usize {
        if self.object_format == "sha256" {
            64
        } else {
            40
        }
    }

    pub(crate) fn is_linked(&self) -> bool {
        self.git_dir != self.common_dir
    }

    /// The git dir, relative to the common dir.
    pub(crate) fn admin(&self) -> &Path {
        self.git_dir
            .strip_prefix(&self.common_dir)
            .unwrap_or(Path::new(""))
    }

    /// The common dir serves once the worktree has been removed.
    pub(crate) fn git(&self) -> Git {
        Git::on(self.existing_git_dir())
    }

    pub(crate) fn existing_git_dir(&self) -> &Path {
        if self.git_dir.exists() {
            &self.git_dir
        } else {
            &self.common_dir
        }
    }

    pub(crate) fn config(&self) -> Result<HostConfig> {
        let git = Git::within(Path::new("/")).env("GIT_DIR", self.existing_git_dir());
        let listed = git
            .args(["config", "--list", "--show-scope", "--show-origin", "-z"])
            .run()?;
        let mut config = HostConfig::default();
        for [scope, origin, setting] in records(&listed).collect::<Vec<_>>().as_chunks().0 {
            let setting = Setting::parse(setting);
            let file = origin.strip_prefix(b"file:").map(path_of);
            let included = matches!(setting.parts(), ("include" | "includeif", _, "path"));
            let target = file
                .and_then(Path::parent)
                .filter(|_| included)
                .map(|base| base.join(setting.path()));
            config
                .files
                .extend(file.map(Path::to_owned).into_iter().chain(target));
            config.files.dedup();
            if setting.key == "core.hookspath" {
                config.global_hooks = !matches!(*scope, b"local" | b"worktree");
            }
            config.all.0.push(setting);
        }
        Ok(config)
    }

    /// The top of each other worktree that the repository lists.
    pub(crate) fn siblings(&self) -> Vec<PathBuf> {
        let linked = files::children(&self.common_dir.join("worktrees"));
        let markers = linked.filter_map(|admin| disk::read_pointer(&admin.join("gitdir"), ""));
        let primary = self
            .common_dir
            .ends_with(".git")
            .then(|| self.common_dir.clone());
        let tops = markers
            .chain(primary)
            .filter_map(|marker| Some(marker.parent()?.to_owned()));
        tops.filter(|top| *top != self.worktree).collect()
    }

    /// Whether git's own folder for hooks has any.
    pub fn has_hooks(&self) -> bool {
        files::children(&self.common_dir.join("hooks")).any(|hook| hook.extension().is_none())
    }

    /// Those that are checked out.
    pub(crate) fn submodules(&self) -> Vec<Self> {
        let checked_out = |path: PathBuf| {
            let found = Self::discover(&path).or_log("open a submodule")?;
            found.filter(|found| found.worktree == path)
        };
        let declared = self.declared_submodules().into_iter().map(|(_, path)| path);
        let marked = declared.filter(|path| path.join(".git").exists());
        marked.filter_map(checked_out).collect()
    }

    /// The name and path of each submodule in `.gitmodules`, which a sandbox may have written.
    pub(crate) fn declared_submodules(&self) -> Vec<(String, PathBuf)> {
        let read = Confined::open(&self.worktree).and_then(|top| top.read(".gitmodules", 1 << 20));
        let declared = read
            .or_log("read .gitmodules")
            .flatten()
            .and_then(|content| Config::parse(&content).or_log("parse .gitmodules"))
            .unwrap_or_default();
        let paths = declared
            .each("submodule", "path")
            .map(|(name, path)| (name.to_owned(), self.worktree.join(path)));
        paths
            .filter(|(_, path)| {
                *path == files::real(path)
                    && *path != self.worktree
                    && path.starts_with(&self.worktree)
            })
            .collect()
    }
}
