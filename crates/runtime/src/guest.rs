//! The embedded guest, as a file that can be mounted or run.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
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
        write(&path)?;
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

/// A program cannot be run while it is open for writing, as it is in any child that another thread
/// has forked meanwhile. Such a child holds the lock too, until its exec.
fn write(path: &Path) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::with_prefix_in("guest-", path.with_file_name(""))?;
    draft.write_all(GUEST)?;
    let file = draft.as_file();
    file.set_permissions(Permissions::from_mode(0o555))?;
    file.sync_all()?;
    file.lock()?;
    let closed = draft.into_temp_path();
    File::open(&closed)?.lock_shared()?;
    Ok(closed.persist(path)?)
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
