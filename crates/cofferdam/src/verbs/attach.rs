//! `cofferdam attach`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_supervisor::Session;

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
        let (sandboxes, name) = (context.sandboxes()?, context.sandbox(self.name.as_deref())?);
        let outcome = Session::attach(&sandboxes, &name, &|text| output::notice(text));
        output::notices(sandboxes.take_news(&name)?);
        Ok(super::run::conclude(&outcome?, context.json))
    }
}
