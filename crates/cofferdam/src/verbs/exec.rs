//! `cofferdam exec`

use std::ffi::OsString;
use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_sandbox::{SandboxError, Session};

use crate::context::Context;
use crate::output;
use crate::run_options::VariableOptions;

/// Run one more command in a sandbox that is running
#[derive(Debug, clap::Args)]
pub(crate) struct Exec {
    /// The program and its arguments
    #[arg(trailing_var_arg = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// The sandbox [default: this worktree's]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    variables: VariableOptions,
}

impl Exec {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let first = self.command[0].to_string_lossy().into_owned();
        self.execute(context).map_err(|failure| {
            // The other verbs take a sandbox's name in this place.
            let names =
                context.folders().map(|folders| cofferdam_sandbox::names(&folders)).unwrap_or_default();
            match names.iter().find(|name| name.to_string() == first) {
                Some(name) => {
                    Failure { hint: format!("to choose that sandbox, write --name {name}"), ..failure }
                }
                None => failure,
            }
        })
    }

    fn execute(self, context: &Context) -> Result<ExitCode, Failure> {
        let (folders, name) = (context.folders()?, context.sandbox(self.name.as_deref())?);
        let invocation = self.variables.invocation(self.command)?;
        let session = Session::join(&folders, &name)?;
        let worktree =
            cofferdam_sandbox::status(&folders, &name)?.ok_or(SandboxError::Unknown { name })?.worktree;
        let cwd = std::env::current_dir().ok().filter(|cwd| cwd.starts_with(&worktree)).unwrap_or(worktree);
        let outcome = session.run(invocation.into_job(cwd, None)?, |text| output::notice(text))?;
        Ok(super::run::conclude(&outcome, context.json))
    }
}
