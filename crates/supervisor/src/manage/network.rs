//! Reads a sandbox's network log and adds to its rules, whether it is running or not.

use cofferdam_broker::log::Entry;
use cofferdam_broker::{Permit, Policy};
use cofferdam_diagnostic::Failure;
use cofferdam_spec::Name;

use super::{Reached, Sandboxes};
use crate::control::{Call, Reply};
use crate::error::SandboxError;
use crate::plan::Publish;
use crate::state::Rules;

impl Sandboxes {
    pub fn network_log(&self, name: &Name) -> Result<Vec<Entry>, Failure> {
        self.make_private()?;
        let folder = self.folder(name);
        if !folder.path().exists() {
            return Err(SandboxError::Unknown { name: name.clone() }.into());
        }
        Ok(cofferdam_broker::log::read(folder.path())?)
    }

    pub fn allow(&self, name: &Name, rules: &[Permit]) -> Result<(), Failure> {
        let mut trial = Policy::default();
        for rule in rules {
            trial.add(rule.clone())?;
        }
        match self.reach(name, &Call::Network(rules.to_vec()))? {
            Reached::Live(_) => Ok(()),
            Reached::Idle(claim) => Ok(Rules::add(&claim.folder, rules)?),
            Reached::Absent => Err(SandboxError::Unknown { name: name.clone() }.into()),
        }
    }

    pub fn published(&self, name: &Name) -> Result<Vec<Publish>, Failure> {
        match self.reach(name, &Call::Network(Vec::new()))? {
            Reached::Live(Reply::Ports(ports)) => Ok(ports),
            Reached::Absent => Err(SandboxError::Unknown { name: name.clone() }.into()),
            _ => Err(SandboxError::NotRunning { name: name.clone() }.into()),
        }
    }
}
