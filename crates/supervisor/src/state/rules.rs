//! The rules that `net allow` added. They last as long as the sandbox.

use std::collections::BTreeSet;

use cofferdam_broker::Rule;
use cofferdam_store::{StoreError, versioned};
use serde::{Deserialize, Serialize};

use super::folder::SandboxFolder;

const FILE: &str = "network.json";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Rules {
    #[serde(default)]
    pub(crate) allow: BTreeSet<Rule>,
}

impl Rules {
    pub(crate) fn load(folder: &SandboxFolder) -> Result<Self, StoreError> {
        Ok(versioned::load(&folder.path().join(FILE))?.unwrap_or_default())
    }

    /// Only for the holder of the claim.
    pub(crate) fn add(folder: &SandboxFolder, more: &[Rule]) -> Result<(), StoreError> {
        let mut rules = Self::load(folder)?;
        rules.allow.extend(more.iter().cloned());
        versioned::save(&folder.path().join(FILE), &rules)
    }
}
