//! `devcontainer-lock.json`, in the reference CLI's format.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::order::collation_key;
use super::reference::is_digest;
use super::{ConfigError, Document};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lockfile {
    /// By the id as it was written.
    #[serde(default)]
    pub features: IndexMap<String, Locked>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Locked {
    pub version: String,
    pub resolved: String,
    /// The digest of the manifest, or of the tarball.
    pub integrity: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
}

impl Lockfile {
    pub fn parse(document: &Document) -> Result<Self, ConfigError> {
        let lockfile: Self = document.read()?;
        match lockfile
            .features
            .iter()
            .find(|(_, locked)| !is_digest(&locked.integrity))
        {
            Some((id, _)) => {
                Err(document.error(&["features", id, "integrity"], "expected a sha256 digest"))
            }
            None => Ok(lockfile),
        }
    }

    pub fn render(mut self) -> String {
        self.features.sort_by_cached_key(|id, _| collation_key(id));
        format!("{:#}\n", serde_json::json!(self))
    }
}
