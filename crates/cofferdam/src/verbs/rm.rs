//! `cofferdam rm`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;

use crate::context::Context;
use crate::output;

/// Remove a sandbox's container and home. Its worktree and commits stay
#[derive(Debug, clap::Args)]
pub(crate) struct Rm {
    /// The sandbox [default: this worktree's]
    name: Option<String>,
}

impl Rm {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let name = context.sandbox(self.name.as_deref())?;
        cofferdam_sandbox::remove(&context.folders()?, &name)?.iter().for_each(output::report);
        Ok(ExitCode::SUCCESS)
    }
}
