//! Reads a sandbox's network log and adds to its rules, whether it is running or not.

use cofferdam_broker::log::Entry;
use cofferdam_broker::{Permit, Policy};
use cofferdam_diagnostic::Failure;
use cofferdam_spec::Name;

use super::{Reached, Sandboxes};
use crate::control::{Call, Reply};
use crate::error::SandboxError;
use crate::plan::Publish;
use crate::state::{Port, Rules};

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
        match self.reach(name, &Call::Network(rules.to_vec(), Vec::new()))? {
            Reached::Live(_) => Ok(()),
            Reached::Idle(claim) => Ok(Rules::add(&claim.folder, rules)?),
            Reached::Absent => Err(SandboxError::Unknown { name: name.clone() }.into()),
        }
    }

    /// Adds these, if any, and returns all that are published.
    pub fn publish(&self, name: &Name, more: &[Publish]) -> Result<Vec<Port>, Failure> {
        let shown = |Publish { port, host_port }| Port { port, host_port };
        match self.reach(name, &Call::Network(Vec::new(), more.to_vec()))? {
            Reached::Live(Reply::Ports(ports)) => Ok(ports.into_iter().map(shown).collect()),
            Reached::Absent => Err(SandboxError::Unknown { name: name.clone() }.into()),
            _ => Err(SandboxError::NotRunning { name: name.clone() }.into()),
        }
    }
}
