//! A quick walk over the folders in which people keep their own files.

use std::path::{Path, PathBuf};

use super::credentials;

/// Packages bring keys and repositories for their tests, and these can hold a million files.
const PACKAGE_FOLDERS: [&str; 5] = [
    "__pycache__",
    "dist-packages",
    "node_modules",
    "site-packages",
    ".pnpm-store",
];

#[derive(Debug, Default)]
pub(crate) struct Scan {
    pub(crate) credentials: Vec<PathBuf>,
    /// Of nested repositories.
    pub(crate) git_dirs: Vec<PathBuf>,
    /// The folders that have a `.git` which is no folder.
    pub(crate) worktrees: Vec<PathBuf>,
}

pub(crate) fn holds_packages(folder: &Path) -> bool {
    PACKAGE_FOLDERS.iter().any(|name| folder.ends_with(name))
        || (folder.ends_with("target") && folder.join("CACHEDIR.TAG").exists())
}

impl Scan {
    pub(crate) fn extend(&mut self, more: Self) {
        self.credentials.extend(more.credentials);
        self.git_dirs.extend(more.git_dirs);
        self.worktrees.extend(more.worktrees);
    }

    /// Follows no link, and enters no folder in `skipped`. `enter` is called before each is listed.
    pub(crate) fn of(top: &Path, skipped: &[PathBuf], mut enter: impl FnMut(&Path)) -> Self {
        let (mut scan, mut pending) = (Self::default(), vec![top.to_owned()]);
        while let Some(folder) = pending.pop() {
            if skipped.contains(&folder) || holds_packages(&folder) {
                continue;
            }
            enter(&folder);
            let (mut below, mut has_head) = (Vec::new(), false);
            for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
                let name = entry.file_name();
                has_head |= name.eq_ignore_ascii_case("HEAD");
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    below.push(entry.path());
                } else if name == ".git" {
                    scan.worktrees.push(folder.clone());
                } else if credentials::may_name_one(&name) && credentials::holds_one(&entry.path())
                {
                    scan.credentials.push(entry.path());
                }
            }
            if folder.ends_with(".git") || (has_head && is_git_dir(&folder)) {
                scan.git_dirs.push(folder.clone());
            }
            if !folder.ends_with(".git") {
                pending.append(&mut below);
            }
        }
        scan
    }
}

pub(crate) fn is_git_dir(folder: &Path) -> bool {
    let has = |name| folder.join(name).symlink_metadata().is_ok();
    has("HEAD") && (has("objects") || has("commondir"))
}
