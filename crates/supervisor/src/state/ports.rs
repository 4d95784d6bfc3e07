//! The ports that `net publish` added, and where a port went whose own place was taken.

use std::collections::BTreeMap;

use cofferdam_store::{StoreError, versioned};
use serde::{Deserialize, Serialize};

use super::folder::SandboxFolder;

const FILE: &str = "ports.json";

/// Each is by the port inside.
#[derive(Default, PartialEq, Clone, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ports {
    /// The host's port that the user asked for.
    pub(crate) added: BTreeMap<u16, u16>,
    /// The host's port that was wanted, and the one that it got.
    pub(crate) moved: BTreeMap<u16, (u16, u16)>,
}

impl Ports {
    pub(crate) fn load(folder: &SandboxFolder) -> Result<Self, StoreError> {
        Ok(versioned::load(&folder.path().join(FILE))?.unwrap_or_default())
    }

    /// Only for the holder of the claim.
    pub(crate) fn save(&self, folder: &SandboxFolder) -> Result<(), StoreError> {
        versioned::save(&folder.path().join(FILE), self)
    }
}
