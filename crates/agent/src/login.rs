//! An agent's own login, in a folder on the host.

use std::path::PathBuf;

use cofferdam_store::{Folders, StoreError, files, make_private};

use crate::profile::Profile;

pub struct StoredLogin {
    state: PathBuf,
    pub(crate) folder: PathBuf,
    file: Option<PathBuf>,
}

impl StoredLogin {
    pub fn of(profile: &Profile, folders: &Folders) -> Self {
        let folder = folders.state.join("logins").join(&profile.name);
        let file = profile
            .login
            .as_ref()
            .map(|login| folder.join(&login.file.0));
        Self {
            state: folders.state.clone(),
            folder,
            file,
        }
    }

    /// The login's own sandbox writes that folder, so nothing in it is opened or followed.
    pub fn exists(&self) -> bool {
        self.file
            .as_ref()
            .is_some_and(|file| file.symlink_metadata().is_ok_and(|found| found.is_file()))
    }

    pub fn make_room(&self) -> Result<(), StoreError> {
        make_private(&self.state)?;
        make_private(&self.folder)
    }

    pub fn forget(&self) -> Result<(), StoreError> {
        Ok(files::remove(&self.folder)?)
    }
}
