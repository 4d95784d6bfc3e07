//! Which images there are, and what they are called. It is one file, so a reader needs no lock.

use std::collections::{BTreeMap, BTreeSet};

use cofferdam_store::versioned;
use serde::{Deserialize, Serialize};

use crate::reference::{self, Name};
use crate::{Depot, Result};

const FILE: &str = "index.json";

/// Each map leads to an ID.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Index {
    pub(crate) images: BTreeSet<String>,
    /// Tags, and the digests that were asked for. These keep an image.
    pub(crate) names: BTreeMap<String, String>,
    /// Those of the names that were pulled or imported, and so can be had again.
    #[serde(default)]
    pub(crate) loose: BTreeSet<String>,
    /// Where an image was pulled from or pushed to, as `NAME@DIGEST`.
    pub(crate) digests: BTreeMap<String, String>,
    /// By the file's path. One keeps its image while it is unchanged.
    pub(crate) archives: BTreeMap<String, Loaded>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Loaded {
    pub(crate) stamp: String,
    pub(crate) id: String,
}

impl Loaded {
    pub(crate) fn is_current(&self, file: &str) -> bool {
        std::fs::metadata(file).is_ok_and(|now| reference::stamp(&now) == self.stamp)
    }
}

impl Index {
    pub(crate) fn name_loosely(&mut self, key: String, id: &str) {
        self.loose.insert(key.clone());
        self.names.insert(key, id.to_owned());
    }

    /// As in Docker, a name comes before the start of an ID.
    pub(crate) fn resolve(&self, text: &str) -> Option<&String> {
        if let Some(file) = reference::archive_file(text) {
            let file = file.to_string_lossy();
            let loaded = self.archives.get(&*file)?;
            return loaded.is_current(&file).then_some(&loaded.id);
        }
        let key = Name::parse(text).ok().map(|name| name.key());
        let named = key.and_then(|key| self.names.get(&key).or_else(|| self.digests.get(&key)));
        named.or_else(|| {
            let start = format!("sha256:{}", reference::id_digits(text)?);
            let mut matching = self.images.iter().filter(|id| id.starts_with(&start));
            matching.next().filter(|_| matching.next().is_none())
        })
    }
}

impl Depot {
    pub(crate) fn index(&self) -> Result<Index> {
        Ok(versioned::load(&self.root.join(FILE))?.unwrap_or_default())
    }

    /// The caller keeps collection out.
    pub(crate) fn change_index<T>(
        &self,
        change: impl FnOnce(&mut Index) -> Result<T>,
    ) -> Result<T> {
        let _lock = self.lock(FILE, None)?;
        let mut index = self.index()?;
        let outcome = change(&mut index)?;
        self.save_index(&index)?;
        Ok(outcome)
    }

    pub(crate) fn save_index(&self, index: &Index) -> Result<()> {
        Ok(versioned::save(&self.root.join(FILE), index)?)
    }
}
