//! Which host paths may be given to a sandbox.

use std::path::{Path, PathBuf};

use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_spec::{BadMount, Content, Mount, Role, reserved};
use cofferdam_store::Folders;
use cofferdam_store::files::real;

use crate::error::LaunchError;

/// In the home.
const KEY_FOLDERS: [&str; 10] = [
    ".aws",
    ".azure",
    ".config/gcloud",
    ".config/gh",
    ".docker",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".password-store",
    ".ssh",
];

/// The places that no mount may expose, by their real paths.
pub(super) struct Boundary<'a> {
    workspace: &'a Workspace,
    home: PathBuf,
    /// Holds other sandboxes' homes, and sockets, which work even on a read-only mount.
    sandboxes: PathBuf,
    /// What is in these decides what later sandboxes may do.
    trusted: [PathBuf; 3],
}

impl<'a> Boundary<'a> {
    pub(super) fn new(workspace: &'a Workspace, folders: &Folders) -> Self {
        Self {
            workspace,
            home: real(&folders.home),
            sandboxes: real(&folders.sandboxes()),
            trusted: [
                real(&folders.config),
                real(&folders.cache),
                real(&folders.state),
            ],
        }
    }

    pub(super) fn check_workspace(&self) -> Result<(), LaunchError> {
        let root = &self.workspace.root;
        let git_dir = self.workspace.git_dir();
        let mut paths = [root, &self.workspace.cwd].into_iter().chain(&git_dir);
        if let Some(path) = paths.find(|path| path.to_str().is_none()) {
            return Err(LaunchError::NotText { path: path.clone() });
        }
        let why = if root.parent().is_none() {
            Some("it is the whole file system".into())
        } else if self.home.starts_with(root) {
            Some("it holds your home directory".into())
        } else if let Some(keys) = KEY_FOLDERS
            .iter()
            .find(|it| overlap(root, &real(&self.home.join(it))))
        {
            Some(format!(
                "the sandbox would read your credentials in ~/{keys}"
            ))
        } else {
            self.exposure(root, false).or_else(|| reserved(root))
        };
        why.map_or(Ok(()), |why| {
            Err(LaunchError::UnsafeWorkspace {
                path: root.clone(),
                why,
            })
        })
    }

    /// For a workspace of `--repo`.
    pub(super) fn check_apart(&self, other: &Workspace) -> Result<(), LaunchError> {
        let why = if self.workspace.project() == other.project() {
            "is of the same repository"
        } else if overlap(&self.workspace.root, &other.root) {
            "holds it, or lies in it"
        } else {
            return Ok(());
        };
        let (path, why) = (
            self.workspace.root.clone(),
            format!("{} {why}", other.root.display()),
        );
        Err(LaunchError::BadRepository { path, why })
    }

    /// The mounts that the user and the project ask for, with the real paths of their sources.
    pub(super) fn admit(&self, asked: &[Mount]) -> Result<Vec<Mount>, Failure> {
        let mut admitted = asked.to_vec();
        for mount in &mut admitted {
            // A view shows nothing that the workspace does not.
            let (Content::Bind { source, read_only }, false) =
                (&mut mount.content, mount.role == Role::View)
            else {
                continue;
            };
            let unusable = |error: std::io::Error| BadMount {
                what: source.display().to_string(),
                why: error.to_string(),
            };
            let real = source.canonicalize().map_err(unusable)?;
            if let Some(why) = self
                .exposure(&real, *read_only)
                .or_else(|| self.git_exposure(&real, *read_only))
            {
                return Err(LaunchError::UnsafeMount {
                    path: source.clone(),
                    why,
                }
                .into());
            }
            *source = real;
        }
        let writable = self.writable(&admitted);
        for (spelt, _) in asked.iter().filter_map(Mount::bind) {
            check_links(spelt, &writable)?;
        }
        Ok(admitted)
    }

    /// The host paths that a sandbox with these mounts can change.
    pub(super) fn writable(&self, mounts: &[Mount]) -> Vec<PathBuf> {
        let sources = mounts
            .iter()
            .filter_map(Mount::writable_source)
            .map(Path::to_owned);
        sources
            .chain([self.workspace.root.clone(), self.sandboxes.clone()])
            .collect()
    }

    /// Why the sandbox may not change this path, if it may not.
    pub(super) fn objection(&self, path: &Path) -> Option<String> {
        let holds_workspace = || {
            self.workspace
                .root
                .starts_with(path)
                .then(|| "it holds the worktree".into())
        };
        self.exposure(path, false)
            .or_else(|| self.git_exposure(path, false))
            .or_else(holds_workspace)
    }

    fn exposure(&self, source: &Path, read_only: bool) -> Option<String> {
        let trusted = self.trusted.iter().filter(|_| !read_only);
        let exposed = [&self.sandboxes]
            .into_iter()
            .chain(trusted)
            .find(|ours| overlap(source, ours))?;
        Some(format!(
            "the sandbox would reach cofferdam's own files in {}",
            exposed.display()
        ))
    }

    fn git_exposure(&self, source: &Path, read_only: bool) -> Option<String> {
        let shared = self.workspace.repository.as_ref()?.common_dir();
        (!read_only && *source != self.workspace.root && overlap(source, shared)).then(|| {
            format!(
                "the sandbox could write to the shared repository in {}",
                shared.display()
            )
        })
    }
}

fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

/// An earlier run could have replaced any part of the path that it could write with a link to
/// elsewhere.
pub(super) fn check_links(path: &Path, writable: &[PathBuf]) -> Result<(), LaunchError> {
    for link in path.ancestors().filter(|part| part.is_symlink()) {
        let (place, end) = (real(link.parent().unwrap_or(link)), real(link));
        if writable
            .iter()
            .any(|root| place.starts_with(root) && !end.starts_with(root))
        {
            let why = format!(
                "{} is a link that a sandbox can change, and it leads to {}",
                link.display(),
                end.display()
            );
            return Err(LaunchError::UnsafeMount {
                path: path.to_owned(),
                why,
            });
        }
    }
    Ok(())
}

/// The spelling that `pwd -P` leads to. A link at the end is kept, since what it names is another
/// file.
pub(super) fn in_real_folder(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => real(folder).join(name),
        _ => path.to_owned(),
    }
}

/// What is mounted at its own path, through a link, is mounted at the other spelling too, unless
/// the workspace or another mount shows that place.
pub(super) fn with_real_spellings(mut mounts: Vec<Mount>, workspace: &Path) -> Vec<Mount> {
    for mount in mounts.clone() {
        let target = in_real_folder(&mount.target);
        let is_own_path = mount
            .bind()
            .is_some_and(|(source, _)| source == mount.target);
        let is_shown =
            target.starts_with(workspace) || mounts.iter().any(|it| target.starts_with(&it.target));
        let is_free = reserved(&target).is_none() && !is_shown;
        if is_own_path && is_free {
            mounts.push(Mount { target, ..mount });
        }
    }
    mounts
}
