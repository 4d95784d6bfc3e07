//! The options that say what a sandbox may reach.

use cofferdam_diagnostic::Failure;
use cofferdam_sandbox::{Network, Profile, Settings, Workspace};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Network")]
pub(crate) struct NetworkOptions {}

impl NetworkOptions {
    pub(crate) fn resolve(
        &self,
        _: &Settings,
        _: &Workspace,
        _: Option<&Profile>,
    ) -> Result<Network, Failure> {
        Ok(Network::default())
    }
}
