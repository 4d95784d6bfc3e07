//! Finds, adds and names images.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cofferdam_store::versioned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::index::Index;
use crate::reference::{self, Name};
use crate::{Depot, DepotError, Result, stream};

#[derive(Debug, Clone, PartialEq)]
pub struct Stored {
    /// For an image that was pulled or loaded, the digest of its configuration.
    pub id: String,
    /// Spelled as Docker shows them: `redis:7`, `localhost/a:latest`.
    pub tags: Vec<String>,
    /// As `NAME@DIGEST`.
    pub digests: Vec<String>,
    /// The OCI image configuration.
    pub config: Value,
    /// Their keys, lowest first. None is there twice.
    pub layers: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    config: Value,
    pub(crate) layers: Vec<String>,
}

impl Record {
    /// An overlay takes no folder twice, and the highest copy of a layer hides the others.
    pub(crate) fn new(config: Value, layers: &[String]) -> Self {
        let highest = layers
            .iter()
            .enumerate()
            .filter(|(at, key)| !layers[at + 1..].contains(key));
        Self {
            config,
            layers: highest.map(|(_, key)| key.clone()).collect(),
        }
    }

    fn into_stored(self, id: &str, index: &Index) -> Stored {
        let of_this = |names: &BTreeMap<String, String>| {
            Vec::from_iter(
                names
                    .iter()
                    .filter(|(_, it)| *it == id)
                    .map(|(name, _)| name.clone()),
            )
        };
        let mut tags = of_this(&index.names);
        tags.retain(|name| !name.contains('@'));
        Stored {
            id: id.to_owned(),
            tags,
            digests: of_this(&index.digests),
            config: self.config,
            layers: self.layers,
        }
    }
}

impl Depot {
    /// Takes a name, `NAME@DIGEST`, an ID or 12 or more of its first digits, or an archive that is
    /// unchanged since it was loaded. It reads two files, and takes no lock.
    pub fn find(&self, reference: &str) -> Result<Option<Stored>> {
        let index = self.index()?;
        let Some(id) = index.resolve(reference) else {
            return Ok(None);
        };
        Ok(self
            .record(id)?
            .map(|record| record.into_stored(id, &index)))
    }

    pub fn list(&self) -> Result<Vec<Stored>> {
        let (index, mut images) = (self.index()?, Vec::new());
        for id in &index.images {
            images.extend(
                self.record(id)?
                    .map(|record| record.into_stored(id, &index)),
            );
        }
        Ok(images)
    }

    /// It has no name yet, so the caller keeps a [`crate::Hold`] until it has one.
    pub fn add(&self, config: Value, layers: Vec<String>) -> Result<Stored> {
        let _hold = self.hold()?;
        let record = Record::new(config, &layers);
        if let Some(missing) = layers.into_iter().find(|key| !self.has_layer(key)) {
            return Err(DepotError::NoLayer(missing));
        }
        let id = stream::digest(json!([record.config, record.layers]).to_string().as_bytes());
        self.enter(&id, record, |_| {})
    }

    /// `id` may be anything that [`Self::find`] takes.
    pub fn tag(&self, id: &str, name: &str) -> Result<()> {
        self.give_name(id, name, |index, key, id| {
            index.loose.remove(&key);
            index.names.insert(key, id.to_owned());
        })
    }

    /// As a pull names it. See [`Self::spare_names`].
    pub fn tag_loosely(&self, id: &str, name: &str) -> Result<()> {
        self.give_name(id, name, Index::name_loosely)
    }

    pub fn is_loose(&self, name: &str) -> Result<bool> {
        let index = self.index()?;
        Ok(Name::parse(name).is_ok_and(|name| index.loose.contains(&name.key())))
    }

    fn give_name(&self, id: &str, name: &str, give: fn(&mut Index, String, &str)) -> Result<()> {
        let (name, _hold) = (Name::parse_tag(name)?, self.hold()?);
        self.change_index(|index| {
            let id = index
                .resolve(id)
                .cloned()
                .ok_or_else(|| DepotError::NotFound(id.to_owned()))?;
            give(index, name.key(), &id);
            Ok(())
        })
    }

    /// Forgets a tag, a digest or an archive. The image stays until it is collected.
    pub fn untag(&self, name: &str) -> Result<()> {
        let _hold = self.hold()?;
        self.change_index(|index| {
            if let Some(file) = reference::archive_file(name) {
                index.archives.remove(&*file.to_string_lossy());
            } else if let Ok(name) = Name::parse(name) {
                index.names.remove(&name.key());
                index.loose.remove(&name.key());
                index.digests.remove(&name.key());
            }
            Ok(())
        })
    }

    /// Makes an image visible, with the names that `name` gives it.
    pub(crate) fn enter(
        &self,
        id: &str,
        record: Record,
        name: impl FnOnce(&mut Index),
    ) -> Result<Stored> {
        versioned::save(&self.record_file(id), &record)?;
        self.change_index(|index| {
            index.images.insert(id.to_owned());
            name(index);
            Ok(record.into_stored(id, index))
        })
    }

    pub(crate) fn record(&self, id: &str) -> Result<Option<Record>> {
        Ok(versioned::load(&self.record_file(id))?)
    }

    pub(crate) fn record_file(&self, id: &str) -> PathBuf {
        self.root
            .join(format!("images/{}.json", id.trim_start_matches("sha256:")))
    }
}
