//! What connects an orchestrator's hooks to the host: relayed files, host commands and mapped
//! programs.

mod host_command;
mod relay;

use std::path::PathBuf;

use cofferdam_spec::{Mount, Name, Role};
use cofferdam_store::Folders;
use serde::{Deserialize, Serialize};

pub use self::host_command::HostCommand;
pub(crate) use self::host_command::{refusal, write_stubs};
pub(crate) use self::relay::Relay;
pub use self::relay::Relayed;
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
        let relays = self
            .relays
            .iter()
            .map(|it| Mount::writable(Role::Relay, it.private(&folder), &it.target));
        let stubs = self
            .host_commands
            .iter()
            .enumerate()
            .map(|(number, command)| {
                Mount::read_only(
                    Role::HostCommand,
                    host_command::stub(&folder, number),
                    &command.path,
                )
            });
        relays.chain(stubs).collect()
    }
}
