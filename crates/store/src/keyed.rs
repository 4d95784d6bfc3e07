//! A folder of versioned files, one for each path that something is kept about.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Lock, StoreError, digest, versioned};

#[derive(Debug, Clone)]
pub struct Keyed<T> {
    path: PathBuf,
    subject: String,
    content: PhantomData<T>,
}

/// What the file holds.
#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope<T> {
    pub subject: String,
    pub content: T,
}

impl<T: Default + Serialize + DeserializeOwned> Keyed<T> {
    pub fn new(folder: &Path, subject: &Path) -> Self {
        let name = format!(
            "{}.json",
            digest(subject.as_os_str().as_encoded_bytes(), 32)
        );
        Self {
            path: folder.join(name),
            subject: subject.display().to_string(),
            content: PhantomData,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The default, if nothing is kept.
    pub fn load(&self) -> Result<T, StoreError> {
        let found = versioned::load::<Envelope<T>>(&self.path)?;
        Ok(found.map(|found| found.content).unwrap_or_default())
    }

    /// Loads, changes and saves, while no other process does.
    pub fn update(&self, change: impl FnOnce(&mut T)) -> Result<(), StoreError> {
        let folder = self.path.parent().unwrap_or(&self.path);
        fs_err::create_dir_all(folder)?;
        let _turn = Lock::wait(folder)?;
        let mut content = self.load()?;
        change(&mut content);
        versioned::save(
            &self.path,
            &Envelope {
                subject: self.subject.clone(),
                content,
            },
        )
    }
}
