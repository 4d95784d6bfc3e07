//! The embedded guest, as a file that can be mounted or run.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use cofferdam_store::{Folders, StoreError, files, make_private};

pub(crate) static GUEST: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));
/// Another installed version may have put its guest there, and be about to start it.
const AGE: Duration = Duration::from_secs(3600);

pub(crate) fn path(folders: &Folders) -> PathBuf {
    folders.cache.join(concat!("guest-", env!("GUEST_DIGEST")))
}

pub(crate) fn install(folders: &Folders) -> Result<(), StoreError> {
    make_private(&folders.cache)?;
    let path = path(folders);
    if !path
        .metadata()
        .is_ok_and(|file| file.len() == GUEST.len() as u64)
    {
        files::replace(&path, GUEST, 0o555)?;
    }
    Ok(())
}

/// A folder that holds it alone, to be copied into a container as its own.
pub(crate) fn in_folder(folders: &Folders) -> Result<tempfile::TempDir, StoreError> {
    install(folders)?;
    let folder = tempfile::tempdir_in(&folders.cache)?;
    let (from, to) = (path(folders), folder.path().join("guest"));
    fs_err::hard_link(&from, &to).or_else(|_| fs_err::copy(&from, &to).map(drop))?;
    fs_err::set_permissions(folder.path(), Permissions::from_mode(0o755))?;
    Ok(folder)
}

/// Those of other versions.
pub fn unused(folders: &Folders) -> Vec<PathBuf> {
    let is_old = |file: &PathBuf| {
        let written = file.metadata().and_then(|file| file.modified());
        file.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"guest-"))
            && written.is_ok_and(|at| at.elapsed().unwrap_or_default() > AGE)
    };
    files::children(&folders.cache)
        .filter(|file| *file != path(folders) && is_old(file))
        .collect()
}
