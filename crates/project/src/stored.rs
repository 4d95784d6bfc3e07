//! Files that a project cannot write: ours, under the state folder.

use std::io::{self, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::ProjectError;

const FORMAT: u32 = 1;

pub(crate) fn hash(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

#[derive(Debug)]
pub(crate) struct Stored<T> {
    path: PathBuf,
    subject: String,
    content: PhantomData<T>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    /// For a person who looks in the folder.
    subject: String,
    content: T,
}

impl<T: Default + Serialize + DeserializeOwned> Stored<T> {
    pub(crate) fn new(state: &Path, kind: &str, subject: &Path) -> Self {
        let name = format!("{}.json", &hash(subject.as_os_str().as_encoded_bytes())[..32]);
        Self {
            path: state.join(kind).join(name),
            subject: subject.display().to_string(),
            content: PhantomData,
        }
    }

    pub(crate) fn load(&self) -> Result<T, ProjectError> {
        let bytes = match fs_err::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(T::default()),
            bytes => bytes?,
        };
        let envelope =
            serde_json::from_slice::<Envelope<T>>(&bytes).ok().filter(|found| found.format == FORMAT);
        envelope.map(|envelope| envelope.content).ok_or_else(|| ProjectError::Stored(self.path.clone()))
    }

    /// Loads, changes and saves, while no other process does.
    pub(crate) fn update(&self, change: impl FnOnce(&mut T)) -> Result<(), ProjectError> {
        let folder = self.path.parent().unwrap_or(&self.path);
        fs_err::create_dir_all(folder)?;
        let lock = fs_err::File::open(folder)?;
        lock.file().lock()?;
        let mut content = self.load()?;
        change(&mut content);
        let envelope = Envelope { format: FORMAT, subject: self.subject.clone(), content };
        Ok(replace(&self.path, &serde_json::to_vec(&envelope).map_err(io::Error::from)?, 0o600)?)
    }
}

/// Writes the whole file or nothing, and never through a link.
pub(crate) fn replace(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(mode);
    let mut file =
        tempfile::Builder::new().permissions(permissions).tempfile_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
