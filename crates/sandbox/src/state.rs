//! What is stored about a sandbox, in a folder of its own.

use std::fs::{File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cofferdam_runtime::Kind;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::plan::Kept;
use crate::{Folders, Name, SandboxError};

const FORMAT: u32 = 1;
const RECORD: &str = "sandbox.json";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) workspace: PathBuf,
    pub(crate) kept: Kept,
    pub(crate) engine: Kind,
    pub(crate) container: Option<String>,
    /// If this is set and nobody holds the lock, the supervisor died.
    pub(crate) running: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Debug, Clone)]
pub(crate) struct SandboxFolder {
    pub(crate) name: Name,
    path: PathBuf,
}

/// The right to change a sandbox's folder and container.
pub(crate) struct Claim {
    pub(crate) folder: SandboxFolder,
    _lock: File,
}

pub(crate) fn sandboxes_folder(folders: &Folders) -> PathBuf {
    folders.state.join("sandboxes")
}

/// Makes a folder that only this user can enter, or checks one that exists.
pub(crate) fn make_private(path: &Path) -> Result<(), SandboxError> {
    fs_err::create_dir_all(path)?;
    let found = fs_err::metadata(path)?;
    if found.uid() != rustix::process::geteuid().as_raw() {
        return Err(SandboxError::ForeignState { path: path.to_owned() });
    }
    if found.mode() & 0o077 != 0 {
        fs_err::set_permissions(path, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

pub(crate) fn make_private_state(folders: &Folders) -> Result<(), SandboxError> {
    make_private(&folders.state)?;
    make_private(&sandboxes_folder(folders))
}

impl SandboxFolder {
    pub(crate) fn new(folders: &Folders, name: &Name) -> Self {
        Self { name: name.clone(), path: sandboxes_folder(folders).join(name.as_str()) }
    }

    pub(crate) fn all(folders: &Folders) -> Vec<Self> {
        let entries = std::fs::read_dir(sandboxes_folder(folders)).into_iter().flatten().flatten();
        let mut names: Vec<Name> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        names.sort();
        names.iter().map(|name| Self::new(folders, name)).collect()
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.path.join("home")
    }

    pub(crate) fn git(&self) -> PathBuf {
        self.path.join("git")
    }

    /// The last output of a detached command.
    pub(crate) fn console_log(&self) -> PathBuf {
        self.path.join("console.log")
    }

    pub(crate) fn channel(&self) -> PathBuf {
        self.path.join("channel")
    }

    /// `None` if someone else holds it. The folder is made if need be.
    pub(crate) fn claim(&self) -> Result<Option<Claim>, SandboxError> {
        fs_err::create_dir_all(&self.path)?;
        let lock = match fs_err::File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?.into_parts().0,
        };
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Ok(()) => {}
        }
        // The last holder may have removed the folder that we opened.
        let locked = lock.metadata()?.ino();
        let current = self.path.metadata().is_ok_and(|folder| folder.ino() == locked);
        Ok(current.then(|| Claim { folder: self.clone(), _lock: lock }))
    }

    /// Whether a supervisor, or a verb such as `rm`, holds it now.
    pub(crate) fn is_claimed(&self) -> bool {
        File::open(&self.path)
            .is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub(crate) fn record(&self) -> Result<Option<Record>, SandboxError> {
        self.load(RECORD)
    }

    pub(crate) fn load<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>, SandboxError> {
        let path = self.path.join(file);
        let bytes = match fs_err::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let bad =
            |error: serde_json::Error| SandboxError::BadFile { path: path.clone(), why: error.to_string() };
        match serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes).map_err(bad)? {
            Versioned { format: FORMAT, content } => serde_json::from_value(content).map_err(bad),
            Versioned { format, .. } => Err(SandboxError::NewerState { path, format }),
        }
    }

    /// Only for the holder of the claim.
    pub(crate) fn store(&self, file: &str, content: &impl Serialize) -> Result<(), SandboxError> {
        let json =
            serde_json::to_vec_pretty(&Versioned { format: FORMAT, content }).map_err(io::Error::from)?;
        let draft = self.path.join(format!("{file}.new"));
        fs_err::write(&draft, json)?;
        Ok(fs_err::rename(draft, self.path.join(file))?)
    }
}

impl Claim {
    pub(crate) fn save(&self, record: &Record) -> Result<(), SandboxError> {
        self.folder.store(RECORD, record)
    }

    /// Nothing may be running in the sandbox.
    pub(crate) fn delete(self) -> Result<(), SandboxError> {
        // Go's module cache, for one, leaves folders that nobody may write to.
        unlock_folders(&self.folder.path);
        Ok(fs_err::remove_dir_all(&self.folder.path)?)
    }
}

fn unlock_folders(top: &Path) {
    let open_up = |path: &Path| std::fs::set_permissions(path, Permissions::from_mode(0o700)).is_ok();
    for entry in WalkDir::new(top) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => drop(open_up(entry.path())),
            Ok(_) => {}
            // The walk tried to list it before we could open it up.
            Err(error) => {
                error.path().filter(|path| *path != top && open_up(path)).into_iter().for_each(unlock_folders)
            }
        }
    }
}
