//! The user's own clones in the workspace. A sandbox gets a copy of their hooks, so a hook that
//! appears in one is known to be the user's.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::disk::bytes_of;
use crate::repo::command::{records, terminated};

const MADE_INSIDE: &str = "clones-made-inside";
/// Each is a mount. The hooks of any more are disarmed like a sandbox's.
const MAX_CLONES: usize = 32;

/// A mount keeps a folder from being deleted. So this leaves out what a sandbox has cloned, and
/// what a build tool has, which is on no branch.
pub(crate) fn hooks_folders(store: &Path, mut git_dirs: Vec<PathBuf>) -> Vec<PathBuf> {
    let made = std::fs::read(store.join(MADE_INSIDE)).unwrap_or_default();
    let is_on_branch = |git_dir: &Path| {
        let head = cofferdam_store::Confined::open(git_dir).and_then(|it| it.read("HEAD", 1 << 10));
        head.is_ok_and(|head| head.is_some_and(|it| it.starts_with(b"ref: ")))
    };
    git_dirs.retain(|it| {
        it.ends_with(".git") && is_on_branch(it) && records(&made).all(|own| own != bytes_of(it))
    });
    git_dirs.sort();
    let hooks = git_dirs.into_iter().map(|git_dir| git_dir.join("hooks"));
    let is_fit = |it: &PathBuf| {
        it.symlink_metadata().is_ok_and(|it| it.is_dir())
            && it.to_str().is_some_and(|it| !it.contains('\r'))
    };
    hooks.filter(is_fit).take(MAX_CLONES).collect()
}

pub(crate) fn note_made(store: &Path, git_dirs: &[PathBuf]) -> io::Result<()> {
    if git_dirs.is_empty() {
        return Ok(());
    }
    let mut file = fs_err::File::options()
        .append(true)
        .create(true)
        .open(store.join(MADE_INSIDE))?;
    file.write_all(&terminated(git_dirs.iter().map(|it| bytes_of(it))))
}
