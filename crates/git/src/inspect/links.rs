//! Gives each file that has a hard link outside the workspace a copy of its own. Otherwise an edit
//! inside would change a package store, and every project that uses it.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cofferdam_store::files;
use rustix::fs::{OFlags, renameat};

use super::tree::Tree;

const DRAFT: &str = ".cofferdam-unshared";

/// `linked` are the files that have several names. Returns how many were copied.
pub(crate) fn unshare(workspace: &Path, linked: &[PathBuf]) -> io::Result<usize> {
    let mut names: HashMap<(u64, u64, u64), Vec<&PathBuf>> = HashMap::new();
    let own = rustix::process::geteuid().as_raw();
    for path in linked {
        if let Ok(found) = path.symlink_metadata()
            && (found.uid() == own || found.mode() & 0o022 != 0)
        {
            names
                .entry((found.dev(), found.ino(), found.nlink()))
                .or_default()
                .push(path);
        }
    }
    names.retain(|(.., count), paths| (paths.len() as u64) < *count);
    let mut copied = 0;
    for path in names.into_values().flatten() {
        let made = Tree::open(workspace).and_then(|tree| replace_by_copy(&tree, path));
        let named = |error: io::Error| {
            io::Error::new(
                error.kind(),
                format!("cannot give {} a copy of its own: {error}", path.display()),
            )
        };
        copied += usize::from(files::optional(made).map_err(named)?.is_some());
    }
    Ok(copied)
}

fn replace_by_copy(tree: &Tree, path: &Path) -> io::Result<()> {
    let (folder, name) = tree.writable_parent(path)?;
    let mut shared = folder.file(name, u64::MAX)?;
    let found = shared.metadata()?;
    files::optional(folder.remove(DRAFT))?;
    let mut copy = folder.open_file(DRAFT, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
    io::copy(&mut shared, &mut copy)?;
    copy.set_permissions(found.permissions())?;
    copy.set_modified(found.modified()?)?;
    Ok(renameat(&folder, DRAFT, &folder, name)?)
}
