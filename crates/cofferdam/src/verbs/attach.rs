//! `cofferdam attach`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_sandbox::Session;

use crate::context::Context;
use crate::output;

/// Show a detached command on this terminal, or its last output if it has ended. Ctrl-\ detaches
#[derive(Debug, clap::Args)]
pub(crate) struct Attach {
    /// The sandbox [default: this worktree's]
    name: Option<String>,
}

impl Attach {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let (folders, name) = (context.folders()?, context.sandbox(self.name.as_deref())?);
        match Session::attach(&folders, &name, |text| output::notice(text)) {
            Err(failure)
                if failure.code == "sandbox_not_running"
                    && cofferdam_sandbox::last_output(&folders, &name) =>
            {
                let status =
                    cofferdam_sandbox::status(&folders, &name)?.and_then(|status| status.exit_status);
                status.map(ExitCode::from).ok_or(failure)
            }
            outcome => Ok(super::run::conclude(&outcome?, context.json)),
        }
    }
}
