//! Small operations on paths that no sandbox can change meanwhile.

mod tree;

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;

/// `None` for what does not exist.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Writes the whole file or nothing, never through a link, and returns once it is on the disk.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let name = path.file_name().unwrap_or_default();
    let mut draft = tempfile::Builder::new()
        .prefix(name)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    // Closed before it has its name: a file that is open for writing cannot be executed.
    draft.into_temp_path().persist(path)?;
    fs_err::File::open(folder)?.sync_all()
}

/// As [`replace`], for a file of our own. One that holds these very bytes is left alone, which
/// spares a wait for the disk.
pub fn save(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let is_as_long = path
        .metadata()
        .is_ok_and(|it| it.len() == bytes.len() as u64);
    if is_as_long && fs_err::read(path)? == bytes {
        return Ok(());
    }
    replace(path, bytes, 0o600)
}

/// As [`replace`], for a file that can be made again. A power cut may leave it empty.
pub fn replace_cache(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(bytes)?;
    Ok(draft.into_temp_path().persist(path)?)
}

/// Removes whatever is there, however deep or locked, and follows no link.
pub fn remove(path: &Path) -> io::Result<()> {
    match optional(fs_err::symlink_metadata(path))? {
        Some(found) if found.is_dir() => tree::remove(path).map_err(|error| {
            let why = format!("failed to remove directory `{}`: {error}", path.display());
            io::Error::new(error.kind(), why)
        }),
        Some(_) => fs_err::remove_file(path),
        None => Ok(()),
    }
}

/// As [`remove`], but the `spared` folders and those above them are only emptied. Some disks take
/// most of a millisecond to free each.
pub fn remove_around(path: &Path, spared: &[PathBuf]) -> io::Result<()> {
    let is_open = |it: std::fs::Metadata| it.is_dir() && it.permissions().mode() & 0o7700 == 0o700;
    if !(spared.iter().any(|it| it.starts_with(path)) && path.symlink_metadata().is_ok_and(is_open))
    {
        return remove(path);
    }
    for entry in fs_err::read_dir(path)? {
        remove_around(&entry?.path(), spared)?;
    }
    Ok(())
}

/// Makes `relative` a real folder, and removes any file or link that is in the way.
pub fn force_folder(base: &Path, relative: &Path) -> io::Result<PathBuf> {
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
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

/// Gives the owner back the access to a tree that a sandbox may have taken away.
pub fn unlock(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(found) = path.symlink_metadata() else {
            continue;
        };
        let (mode, needed) = (
            found.permissions().mode(),
            if found.is_dir() { 0o700 } else { 0o400 },
        );
        if mode & needed != needed && !found.is_symlink() {
            fs_err::set_permissions(&path, Permissions::from_mode(mode | needed))
                .or_log("restore access");
        }
        if found.is_dir() {
            pending.extend(children(&path));
        }
    }
}

/// The real path of something that may not exist yet.
pub fn real(path: &Path) -> PathBuf {
    let resolved = |above: &Path| {
        Some(
            above
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(above).ok()?),
        )
    };
    tidy(
        &path
            .ancestors()
            .find_map(resolved)
            .unwrap_or_else(|| path.to_owned()),
    )
}

/// Resolves `.` and `..` by the path's spelling alone.
pub fn tidy(path: &Path) -> PathBuf {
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
