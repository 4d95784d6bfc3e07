//! The rules that `net allow` added. They last as long as the sandbox.

use std::collections::BTreeSet;

use cofferdam_broker::{Access, Permit, Rule};
use cofferdam_store::{StoreError, versioned};
use serde::{Deserialize, Serialize};

use super::folder::SandboxFolder;

const FILE: &str = "network.json";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Rules {
    #[serde(default)]
    allow: BTreeSet<Rule>,
    #[serde(default)]
    allow_read: BTreeSet<Rule>,
}

impl Rules {
    pub(crate) fn load(folder: &SandboxFolder) -> Result<Self, StoreError> {
        Ok(versioned::load(&folder.path().join(FILE))?.unwrap_or_default())
    }

    pub(crate) fn permits(self) -> impl Iterator<Item = Permit> {
        let full = Permit::each(self.allow, Access::Full);
        full.chain(Permit::each(self.allow_read, Access::Read))
    }

    /// Only for the holder of the claim.
    pub(crate) fn add(folder: &SandboxFolder, more: &[Permit]) -> Result<(), StoreError> {
        let mut rules = Self::load(folder)?;
        for Permit { rule, access } in more.iter().cloned() {
            match access {
                Access::Full => rules.allow.insert(rule),
                Access::Read => rules.allow_read.insert(rule),
            };
        }
        versioned::save(&folder.path().join(FILE), &rules)
    }
}
