//! Small operations on paths that no sandbox can change meanwhile.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use sha2::{Digest, Sha256};

use crate::error::{GitError, Result};

const FORMAT: u32 = 1;
/// A folder that changed within this time may change again and keep its timestamp.
pub(crate) const SETTLING: Duration = Duration::from_secs(2);

pub(crate) fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(crate) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    optional(fs_err::read(path))
}

/// A file such as `gitdir`, which holds one path, relative to its own folder.
pub(crate) fn read_pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let bytes = std::fs::read(file).ok()?;
    Some(real(&file.parent()?.join(path_of(bytes.strip_prefix(prefix.as_bytes())?.trim_ascii_end()))))
}

pub(crate) fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    fs_err::write(&draft, content).inspect_err(|_| drop(remove(&draft)))?;
    fs_err::rename(draft, path)
}

/// For a file that nobody reads yet. On ext4, replacing one would start writing it to the disk at once.
pub(crate) fn write_anew(path: &Path, content: &[u8]) -> io::Result<()> {
    remove(path)?;
    fs_err::write(path, content)
}

/// Removes whatever is there, and follows no link.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match optional(fs_err::symlink_metadata(path))? {
        Some(found) if found.is_dir() => fs_err::remove_dir_all(path),
        Some(_) => fs_err::remove_file(path),
        None => Ok(()),
    }
}

/// Makes `relative` a real folder, and removes any file or link that is in the way. No sandbox may be
/// writing to `base`.
pub(crate) fn force_folder(base: &Path, relative: &Path) -> io::Result<PathBuf> {
    let mut path = base.to_owned();
    for part in relative {
        path.push(part);
        if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            remove(&path)?;
            fs_err::create_dir(&path)?;
        }
    }
    Ok(path)
}

/// The entries of a folder, or none if it cannot be listed.
pub(crate) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Gives the owner back the access that a sandbox may have taken away.
pub(crate) fn unlock(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        let (mode, needed) = (found.permissions().mode(), if found.is_dir() { 0o700 } else { 0o400 });
        if mode & needed != needed && !found.is_symlink() {
            let _ = std::fs::set_permissions(&path, Permissions::from_mode(mode | needed));
        }
        if found.is_dir() {
            pending.extend(children(&path));
        }
    }
}

/// The real path of something that may not exist yet.
pub(crate) fn real(path: &Path) -> PathBuf {
    let resolved = |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    tidy(&path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned()))
}

/// Resolves `.` and `..` by the path's spelling alone.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(tidied.pop()),
            Component::CurDir => {}
            part => tidied.push(part),
        }
    }
    tidied
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

#[derive(Serialize, serde::Deserialize)]
struct Versioned<T> {
    format: u32,
    content: T,
}

pub(crate) fn save(path: &Path, content: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(&Versioned { format: FORMAT, content }).map_err(io::Error::from)?;
    Ok(write_atomically(path, &json)?)
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = read(path)? else { return Ok(None) };
    let bad = |why: String| GitError::BadState { path: path.to_owned(), why };
    let malformed = |error: serde_json::Error| bad(error.to_string());
    // Another format's content may not parse. Skipping it costs far less than holding it as a tree.
    let Versioned::<IgnoredAny> { format, .. } = serde_json::from_slice(&bytes).map_err(malformed)?;
    if format != FORMAT {
        return Err(bad(format!("it has format {format}")));
    }
    let Versioned { content, .. } = serde_json::from_slice(&bytes).map_err(malformed)?;
    Ok(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_format_is_named_whatever_its_content() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.json");
        save(&path, &7).unwrap();
        assert_eq!(load::<u32>(&path).unwrap(), Some(7));

        std::fs::write(&path, r#"{"content": {"shape": "new"}, "format": 2}"#).unwrap();
        let refused = load::<u32>(&path).unwrap_err().to_string();
        assert!(refused.contains("it has format 2"), "{refused}");
    }
}
