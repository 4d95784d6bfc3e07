//! The user's `config.toml`.

use std::path::Path;

use cofferdam_wire::Transport;
use serde::Deserialize;

use crate::network::NetworkSettings;
use crate::{SandboxError, text_file};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub network: NetworkSettings,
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
