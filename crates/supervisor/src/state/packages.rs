//! The distribution's packages that commands have had installed. No build ever reads this list.

use std::collections::BTreeSet;

use cofferdam_store::{StoreError, versioned};
use serde::{Deserialize, Serialize};

use super::folder::SandboxFolder;

const FILE: &str = "packages.json";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Packages {
    pub(crate) names: BTreeSet<String>,
}

impl Packages {
    pub(crate) fn load(folder: &SandboxFolder) -> Result<Self, StoreError> {
        Ok(versioned::load(&folder.path().join(FILE))?.unwrap_or_default())
    }

    pub(crate) fn save(&self, folder: &SandboxFolder) -> Result<(), StoreError> {
        versioned::save(&folder.path().join(FILE), self)
    }
}
