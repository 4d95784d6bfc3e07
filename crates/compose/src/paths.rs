//! Paths, as text alone: no link is followed.

use std::path::{Component, Path, PathBuf};

/// Resolves `.` and `..`. A relative path keeps the `..` that lead out of it.
pub(crate) fn clean(path: &Path) -> PathBuf {
    let mut cleaned = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if cleaned.has_root() || cleaned.file_name().is_some() => {
                cleaned.pop();
            }
            _ => cleaned.push(component),
        }
    }
    cleaned
}

pub(crate) fn folder_of(file: &Path) -> PathBuf {
    file.parent().unwrap_or(file).into()
}

/// A URL, or one of the other ways to name a Git repository.
pub(crate) fn is_remote(text: &str) -> bool {
    text.contains("://") || text.starts_with("git@") || text.starts_with("github.com/")
}

/// `file` as seen from `folder`, if they have more than the root in common.
pub(crate) fn relative(file: &Path, folder: &Path) -> PathBuf {
    let mut shared = folder
        .ancestors()
        .enumerate()
        .filter(|(_, it)| it.parent().is_some());
    shared
        .find_map(|(up, it)| Some(Path::new(&"../".repeat(up)).join(file.strip_prefix(it).ok()?)))
        .unwrap_or_else(|| file.into())
}
