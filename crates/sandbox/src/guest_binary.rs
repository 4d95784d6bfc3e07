//! The embedded guest, as a file that an engine can mount.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::{Folders, SandboxError, state};

static GUEST: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));

pub(crate) fn path(folders: &Folders) -> PathBuf {
    folders.cache.join(concat!("guest-", env!("GUEST_DIGEST")))
}

pub(crate) fn install(folders: &Folders) -> Result<(), SandboxError> {
    state::make_private(&folders.cache)?;
    let path = path(folders);
    if path.metadata().is_ok_and(|file| file.len() == GUEST.len() as u64) {
        return Ok(());
    }
    let mut file = tempfile::Builder::new().tempfile_in(&folders.cache)?;
    file.write_all(GUEST)?;
    file.as_file().set_permissions(Permissions::from_mode(0o555))?;
    // Closed before it has its name: a file that is open for writing cannot be executed.
    file.into_temp_path().persist(path).map_err(|failed| failed.error.into())
}
