//! Folders of the workspace whose content is the sandbox's own.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cofferdam_git::Workspace;
use cofferdam_spec::{BadMount, Content, Mount, Role};
use cofferdam_store::digest;
use cofferdam_store::files::tidy;

/// `shelf` is where their content is kept.
pub(super) fn named(
    paths: &[PathBuf],
    workspace: &Workspace,
    shelf: &Path,
) -> Result<Vec<Mount>, BadMount> {
    let read = |path: &PathBuf| {
        let target = tidy(&workspace.cwd.join(path));
        let below = target.strip_prefix(&workspace.root).unwrap_or("".as_ref());
        let is_link = |part: &Path| part.starts_with(&workspace.root) && part.is_symlink();
        let why = if below.as_os_str().is_empty() || below.iter().any(|part| part == ".git") {
            "--private takes a folder below the worktree's top, outside .git"
        } else if target.ancestors().any(is_link) || target.is_file() {
            "it is a file, or a link leads to it"
        } else {
            return Ok(mount(target, shelf));
        };
        Err(BadMount {
            what: path.display().to_string(),
            why: why.into(),
        })
    };
    paths.iter().map(read).collect()
}

/// A volume with no name could not be the same one in each view of the workspace.
pub(super) fn in_place_of_volume(asked: Mount, workspace: &Workspace, shelf: &Path) -> Mount {
    match &asked.content {
        Content::Volume {
            name,
            read_only: false,
            ..
        } if name.is_empty() && asked.target.starts_with(&workspace.root) => {
            mount(asked.target, shelf)
        }
        _ => asked,
    }
}

fn mount(target: PathBuf, shelf: &Path) -> Mount {
    let source = shelf.join(digest(target.as_os_str().as_bytes(), 12));
    Mount::writable(Role::Private, source, target)
}
