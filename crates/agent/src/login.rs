//! An agent's own login, in a folder on the host.

use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Confined, Folders, Lock, StoreError, files, make_private};

use crate::profile::{HomePath, Login, Profile};

const LIMIT: u64 = 1 << 20;

pub struct StoredLogin<'a> {
    state: PathBuf,
    pub(crate) folder: PathBuf,
    login: Option<&'a Login>,
}

impl<'a> StoredLogin<'a> {
    pub fn of(profile: &'a Profile, folders: &Folders) -> Self {
        Self {
            state: folders.state.clone(),
            folder: folders.state.join("logins").join(&profile.name),
            login: profile.login.as_ref(),
        }
    }

    /// The login's own sandbox writes that folder, so nothing in it is opened or followed.
    pub fn exists(&self) -> bool {
        let file = self.login.map(|login| self.folder.join(&login.file.0));
        file.is_some_and(|file| file.symlink_metadata().is_ok_and(|found| found.is_file()))
    }

    pub fn make_room(&self) -> Result<(), StoreError> {
        make_private(&self.state)?;
        make_private(&self.folder)
    }

    /// Stores a login that its command has left in the sandbox's `home`, since agents delete or
    /// replace a link. Returns whether the command has given a login, there or in the folder.
    pub fn collect(&self, home: &Path) -> Result<bool, StoreError> {
        let Some(login) = self.login else {
            return Ok(false);
        };
        let read = |HomePath(path): &HomePath| {
            let bytes = Confined::open(home).and_then(|home| home.read(path, LIMIT));
            bytes.or_log("read a login in the home")?
        };
        let Some(bytes) = login.link.as_ref().and_then(read) else {
            return Ok(!login.fresh && self.exists());
        };
        // A refresh that is under way would put the old login back.
        let _turn = Lock::wait(&self.folder)?;
        Confined::open(&self.folder)?
            .put(&login.file.0, &bytes, 0o600)?
            .sync_all()?;
        Ok(true)
    }

    pub fn forget(&self) -> Result<(), StoreError> {
        Ok(files::remove(&self.folder)?)
    }
}
