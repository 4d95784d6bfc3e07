//! Which host paths may be given to a sandbox.

use std::path::{Component, Path, PathBuf};

use cofferdam_runtime::Mount;

use crate::container::{HOME, OWN_FOLDER};
use crate::{Folders, Workspace};
use crate::{SandboxError, state};

/// The places that no mount may expose, by their real paths.
pub(super) struct Boundary<'a> {
    workspace: &'a Workspace,
    home: PathBuf,
    /// Holds other sandboxes' homes, and sockets, which work even on a read-only mount.
    sandboxes: PathBuf,
    /// What is in these decides what later sandboxes may do.
    trusted: [PathBuf; 3],
}

struct Spec<'a> {
    path: &'a str,
    target: Option<&'a str>,
    read_only: bool,
}

impl<'a> Boundary<'a> {
    pub(super) fn new(workspace: &'a Workspace, folders: &Folders) -> Self {
        Self {
            workspace,
            home: real(&folders.home),
            sandboxes: real(&state::sandboxes_folder(folders)),
            trusted: [real(&folders.config), real(&folders.cache), real(&folders.state)],
        }
    }

    pub(super) fn check_workspace(&self) -> Result<(), SandboxError> {
        let root = &self.workspace.root;
        let why = if root.parent().is_none() {
            Some("it is the whole file system".into())
        } else if self.home.starts_with(root) {
            Some("it holds your home directory".into())
        } else {
            self.exposure(root, false).or_else(|| reserved(root))
        };
        why.map_or(Ok(()), |why| Err(SandboxError::UnsafeWorkspace { path: root.clone(), why }))
    }

    pub(super) fn resolve(&self, specs: &[String]) -> Result<Vec<Mount>, SandboxError> {
        let mut mounts: Vec<Mount> = Vec::new();
        let mut writable = vec![self.workspace.root.clone()];
        let mut spelled = Vec::new();
        for text in specs {
            let bad = |why: String| SandboxError::BadMount { spec: text.clone(), why };
            let Spec { path, target, read_only } = parse(text, |path| Path::new(path).exists());
            let path = std::path::absolute(path).map_err(|error| bad(error.to_string()))?;
            let source = path.canonicalize().map_err(|error| bad(error.to_string()))?;
            let climbs = |path: &Path| path.components().any(|part| part == Component::ParentDir);
            let target: PathBuf = match target.map(Path::new) {
                Some(target) if climbs(target) => return Err(bad("its target holds `..`".into())),
                Some(target) => target,
                None if climbs(&path) => &source,
                None => &path,
            }
            .components()
            .collect();
            if let Some(why) =
                self.exposure(&source, read_only).or_else(|| self.git_exposure(&source, read_only))
            {
                return Err(SandboxError::UnsafeMount { path, why });
            }
            let mount = Mount::Bind { source: source.clone(), target: target.clone(), read_only };
            let root = &self.workspace.root;
            if mounts.contains(&mount) || (source == *root && target == *root && !read_only) {
                continue;
            }
            if target == *root || mounts.iter().any(|other| other.target() == target) {
                return Err(bad(format!("something else is mounted at {}", target.display())));
            }
            reserved(&target).map_or(Ok(()), |why| Err(bad(why)))?;
            writable.extend((!read_only).then_some(source));
            spelled.push(path);
            mounts.push(mount);
        }
        spelled.iter().try_for_each(|path| check_links(path, &writable))?;
        Ok(mounts)
    }

    /// What is mounted read-only may also lie inside the worktree or a writable mount. It is read-only there too.
    pub(super) fn read_only_aliases(&self, mounts: &[Mount]) -> Vec<Mount> {
        let binds = |wanted: bool| {
            mounts.iter().filter_map(move |mount| match mount {
                Mount::Bind { source, target, read_only } if *read_only == wanted => Some((source, target)),
                _ => None,
            })
        };
        let root = &self.workspace.root;
        let mut aliases: Vec<Mount> = Vec::new();
        // The shared repository is never at its own path inside.
        for (source, _) in binds(true).filter(|(source, _)| self.git_exposure(source, false).is_none()) {
            for (outer, place) in binds(false).chain([(root, root)]).filter(|(outer, _)| *outer != source) {
                let Ok(target) = source.strip_prefix(outer).map(|below| place.join(below)) else { continue };
                if mounts.iter().chain(&aliases).all(|taken| taken.target() != target) {
                    aliases.push(Mount::Bind { source: source.clone(), target, read_only: true });
                }
            }
        }
        aliases
    }

    /// The host paths that a sandbox with these mounts can change.
    pub(super) fn writable(&self, mounts: &[Mount]) -> Vec<PathBuf> {
        let sources = mounts.iter().filter_map(|mount| match mount {
            Mount::Bind { source, read_only: false, .. } => Some(source.clone()),
            _ => None,
        });
        sources.chain([self.workspace.root.clone(), self.sandboxes.clone()]).collect()
    }

    /// Why the sandbox may not change this path, if it may not.
    pub(super) fn objection(&self, path: &Path) -> Option<String> {
        let holds_workspace =
            || self.workspace.root.starts_with(path).then(|| "it holds the worktree".into());
        self.exposure(path, false).or_else(|| self.git_exposure(path, false)).or_else(holds_workspace)
    }

    fn exposure(&self, source: &Path, read_only: bool) -> Option<String> {
        let trusted = self.trusted.iter().filter(|_| !read_only);
        let exposed = [&self.sandboxes].into_iter().chain(trusted).find(|ours| overlap(source, ours))?;
        Some(format!("the sandbox would reach cofferdam's own files in {}", exposed.display()))
    }

    fn git_exposure(&self, source: &Path, read_only: bool) -> Option<String> {
        let shared = self.workspace.repository.as_ref()?.common_dir();
        (!read_only && *source != self.workspace.root && overlap(source, shared))
            .then(|| format!("the sandbox could write to the shared repository in {}", shared.display()))
    }
}

fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

/// The real path of something that may not exist yet.
pub(super) fn real(path: &Path) -> PathBuf {
    path.ancestors()
        .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)))
        .map_or_else(|| path.to_owned(), |joined| joined.components().collect())
}

pub(super) fn reserved(target: &Path) -> Option<String> {
    // The guest edits files in /etc, and the engine would make mount points in the host's /home.
    let taken =
        target.starts_with(OWN_FOLDER) || Path::new(HOME).starts_with(target) || target == Path::new("/etc");
    taken.then(|| format!("the sandbox needs {} for itself", target.display()))
}

/// An earlier run could have replaced any part of the path that it could write with a link to elsewhere.
fn check_links(path: &Path, writable: &[PathBuf]) -> Result<(), SandboxError> {
    for link in path.ancestors().filter(|part| part.is_symlink()) {
        let (place, end) = (real(link.parent().unwrap_or(link)), real(link));
        if writable.iter().any(|root| place.starts_with(root) && !end.starts_with(root)) {
            let why = format!(
                "{} is a link that a sandbox can change, and it leads to {}",
                link.display(),
                end.display()
            );
            return Err(SandboxError::UnsafeMount { path: path.to_owned(), why });
        }
    }
    Ok(())
}

/// Reads `PATH[:TARGET][:ro]`. A colon may be part of a path, so what exists decides.
fn parse(text: &str, exists: impl Fn(&str) -> bool) -> Spec<'_> {
    let (paths, read_only) = match text.rsplit_once(':') {
        Some((paths, mode @ ("ro" | "rw"))) => (paths, mode == "ro"),
        _ => (text, false),
    };
    let split =
        paths.rmatch_indices(":/").map(|(at, _)| at).find(|&at| !exists(paths) && exists(&paths[..at]));
    Spec { path: &paths[..split.unwrap_or(paths.len())], target: split.map(|at| &paths[at + 1..]), read_only }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colons_split_a_mount_only_where_the_path_exists() {
        let read = |text| {
            let Spec { path, target, read_only } =
                parse(text, |path| ["/a", "/a:b", "/c:/d"].contains(&path));
            (path, target, read_only)
        };
        assert_eq!(read("/a:ro"), ("/a", None, true));
        assert_eq!(read("/a:b"), ("/a:b", None, false));
        assert_eq!(read("/a:b:/t:u:rw"), ("/a:b", Some("/t:u"), false));
        assert_eq!(read("/c:/d"), ("/c:/d", None, false));
        assert_eq!(read("/c:/d:/e:/f:ro"), ("/c:/d", Some("/e:/f"), true));
    }
}
