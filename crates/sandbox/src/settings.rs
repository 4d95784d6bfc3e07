//! The user's `config.toml`.

use std::path::Path;

use cofferdam_wire::Transport;
use serde::Deserialize;

use crate::network::NetworkSettings;
use crate::{SandboxError, text_file};

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "cofferdam's config.toml")]
pub struct Settings {
    pub network: NetworkSettings,
    /// What carries the channel to the container.
    #[schemars(schema_with = "transport_schema", skip_serializing_if = "Option::is_none")]
    pub transport: Option<Transport>,
    pub worktree: crate::WorktreeSettings,
}

impl Settings {
    pub fn load(config_folder: &Path) -> Result<Self, SandboxError> {
        let path = config_folder.join("config.toml");
        // A dangling link is an error, not an absent file: its rules would silently lapse.
        if path.symlink_metadata().is_ok() { text_file::read_toml(&path) } else { Ok(Self::default()) }
    }
}

/// Written here, so that the guest is built without schemars.
pub(crate) fn transport_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let names = [Transport::Socket, Transport::Stdio].map(Transport::name);
    schemars::json_schema!({ "enum": names })
}
