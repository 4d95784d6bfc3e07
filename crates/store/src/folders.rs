//! The user's home, and our folders under the XDG base directories.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::{StoreError, files};

const ABANDONED: Duration = Duration::from_hours(24);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Folders {
    pub home: PathBuf,
    pub state: PathBuf,
    pub cache: PathBuf,
    pub config: PathBuf,
    pub data: PathBuf,
}

impl Folders {
    pub fn of_user() -> Result<Self, StoreError> {
        let xdg = Xdg::new().map_err(|_| StoreError::NoHome)?;
        Ok(Self {
            home: xdg.home_dir().to_owned(),
            state: xdg.state_dir().ok_or(StoreError::NoHome)?.join("cofferdam"),
            cache: xdg.cache_dir().join("cofferdam"),
            config: xdg.config_dir().join("cofferdam"),
            data: xdg.data_dir().join("cofferdam"),
        })
    }

    /// As they are where no variable moves them.
    pub fn below(home: &Path) -> Self {
        let ours = |base: &str| home.join(base).join("cofferdam");
        Self {
            home: home.to_owned(),
            state: ours(".local/state"),
            cache: ours(".cache"),
            config: ours(".config"),
            data: ours(".local/share"),
        }
    }

    /// Holds a state folder for each sandbox.
    pub fn sandboxes(&self) -> PathBuf {
        self.state.join("sandboxes")
    }

    /// A new folder, by its real path, that an engine can mount. One in a virtual machine or a snap
    /// may see the home, and not the temporary folder.
    pub fn scratch(&self, prefix: &str) -> Result<TempDir, StoreError> {
        let parent = self.data.join("scratch");
        make_private(&parent)?;
        for left in files::children(&parent) {
            let changed = left.symlink_metadata().and_then(|found| found.modified());
            if changed.is_ok_and(|at| at.elapsed().unwrap_or_default() > ABANDONED) {
                files::remove(&left).or_log("remove a killed command's scratch folder");
            }
        }
        Ok(TempDir::with_prefix_in(
            prefix,
            fs_err::canonicalize(parent)?,
        )?)
    }
}

/// Makes a folder that only this user can enter, or checks one that exists.
pub fn make_private(path: &Path) -> Result<(), StoreError> {
    fs_err::create_dir_all(path)?;
    let found = fs_err::metadata(path)?;
    if found.uid() != rustix::process::geteuid().as_raw() {
        return Err(StoreError::Foreign {
            path: path.to_owned(),
        });
    }
    if found.mode() & 0o077 != 0 {
        fs_err::set_permissions(path, Permissions::from_mode(0o700))?;
    }
    Ok(())
}
