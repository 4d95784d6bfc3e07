//! A collection of Features in the reference CLI's layout: `src/ID/` and `test/ID/`.

use std::path::{Path, PathBuf};

use crate::AuthoringError;

/// The block that bounds every network step. Features cannot share files, so each holds a copy.
pub(crate) const HELPERS_FILE: &str = "helpers.sh";

#[derive(Debug)]
pub struct Collection {
    root: PathBuf,
    /// The names of the folders in `src`, sorted.
    pub(crate) ids: Vec<String>,
}

impl Collection {
    pub fn open(root: &Path) -> Result<Self, AuthoringError> {
        let collection = Self::open_or_empty(root)?;
        if collection.ids.is_empty() {
            Err(AuthoringError::NoFeatures(root.to_owned()))
        } else {
            Ok(collection)
        }
    }

    pub(crate) fn open_or_empty(root: &Path) -> Result<Self, AuthoringError> {
        let sources = root.join("src");
        let mut ids = Vec::new();
        if sources.is_dir() {
            for entry in fs_err::read_dir(sources)? {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                ids.extend((entry.path().is_dir() && !name.starts_with('.')).then_some(name));
            }
        }
        ids.sort();
        Ok(Self {
            root: root.strip_prefix(".").unwrap_or(root).to_owned(),
            ids,
        })
    }

    pub(crate) fn source(&self, id: &str) -> PathBuf {
        self.root.join("src").join(id)
    }

    pub(crate) fn tests(&self, id: &str) -> PathBuf {
        self.root.join("test").join(id)
    }
}

/// One of a collection's scripts.
pub(crate) fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let named = |error| std::io::Error::other(format!("cannot read {}: {error}", path.display()));
    cofferdam_store::text::bytes(path).map_err(named)
}
