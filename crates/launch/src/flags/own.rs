//! The options that bring the user's own set-up in.

use std::path::PathBuf;

use crate::options::{OwnOptions, Tool};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Your own set-up")]
pub(super) struct OwnFlags {
    /// Bring in this MCP server from your settings of the agent. A token in a header stays on the
    /// host. With :with-secrets, any other goes in
    #[arg(long, value_name = "NAME[:with-secrets]", value_delimiter = ',')]
    mcp: Vec<String>,
    /// Use this tool's registries as you have set them on the host, where their logins stay
    #[arg(long, value_name = "TOOL", value_delimiter = ',')]
    registry: Vec<Tool>,
    /// Copy this file or folder from your home to the sandbox's
    #[arg(long, value_name = "~/PATH")]
    dotfile: Vec<PathBuf>,
    /// Run this shell command inside, once, before a sandbox's first command in a linked worktree
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// Sign no commit or tag, even if your git does
    #[arg(long)]
    no_sign: bool,
}

impl OwnFlags {
    pub(super) fn options(self) -> OwnOptions {
        OwnOptions {
            servers: self.mcp,
            registries: self.registry,
            dotfiles: self.dotfile,
            setup: self.setup,
            no_sign: self.no_sign,
        }
    }
}
