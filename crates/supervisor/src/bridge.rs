//! What connects an orchestrator's hooks to the host: relayed files, host commands and mapped
//! programs.

mod host_command;
mod relay;

use std::path::PathBuf;

use cofferdam_spec::{Mount, Name, Role};
use cofferdam_store::Folders;
use serde::{Deserialize, Serialize};

pub use self::host_command::HostCommand;
pub(crate) use self::host_command::{REFUSED, refusal, write_stubs};
pub(crate) use self::relay::Relay;
pub use self::relay::{Relayed, Way};
use crate::state::SandboxFolder;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bridges {
    pub relays: Vec<Relayed>,
    pub host_commands: Vec<HostCommand>,
    /// Paths at which a program of the image is to appear.
    pub programs: Vec<(PathBuf, String)>,
}

impl Bridges {
    pub fn mounts(&self, folders: &Folders, sandbox: &Name) -> Vec<Mount> {
        let folder = SandboxFolder::new(folders, sandbox);
        let mut mounts = Vec::new();
        for relay in &self.relays {
            let at = |path| Mount::writable(Role::Relay, relay.private(&folder), path);
            mounts.extend([&relay.target, &relay.source].map(at));
        }
        for (number, command) in self.host_commands.iter().enumerate() {
            let stub = host_command::stub(&folder, number);
            let at = |path| Mount::read_only(Role::HostCommand, &stub, path);
            mounts.extend(command.paths.iter().map(at));
        }
        mounts
    }
}
