//! `cofferdam exec`

use std::ffi::OsString;
use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_launch::flags::VariableFlags;
use cofferdam_supervisor::{SandboxError, Session};
use cofferdam_wire::Job;

use crate::context::Context;
use crate::output;

/// Open a shell, or run one more command, in a sandbox that is running
#[derive(Debug, clap::Args)]
pub(crate) struct Exec {
    /// The program and its arguments [default: a shell]
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// The sandbox [default: this worktree's]
    #[arg(long)]
    name: Option<String>,
    /// Run it as root, with the capabilities that a package manager needs
    #[arg(long)]
    root: bool,
    /// Run it in this service, as that service's user
    #[arg(long, value_name = "SERVICE")]
    service: Option<String>,
    #[command(flatten)]
    variables: VariableFlags,
}

impl Exec {
    pub(crate) fn run(mut self, context: &Context) -> Result<ExitCode, Failure> {
        if self.command.is_empty() {
            self.command = ["/bin/sh", "-c", r#"exec "${SHELL:-/bin/sh}""#]
                .map(Into::into)
                .into();
        }
        let first = self.command[0].to_string_lossy().into_owned();
        self.execute(context).map_err(|failure| {
            // The other verbs take a sandbox's name in this place.
            let names = context
                .sandboxes()
                .map(|sandboxes| sandboxes.names())
                .unwrap_or_default();
            match names.iter().find(|name| name.to_string() == first) {
                Some(name) => Failure {
                    hint: format!("to choose that sandbox, write --name {name}"),
                    ..failure
                },
                None => failure,
            }
        })
    }

    fn execute(self, context: &Context) -> Result<ExitCode, Failure> {
        let (sandboxes, name) = (context.sandboxes()?, context.sandbox(self.name.as_deref())?);
        let (env, tell) = (self.variables.options()?.environment()?, |text: &str| {
            output::notice(text)
        });
        let session = match &self.service {
            Some(service) => Session::join_service(&sandboxes, &name, service, &tell)?,
            None => Session::join(&sandboxes, &name, &tell)?,
        };
        let worktree = sandboxes
            .status(&name)?
            .ok_or(SandboxError::Unknown { name })?
            .worktree;
        let cwd = std::env::current_dir()
            .ok()
            .filter(|cwd| cwd.starts_with(&worktree))
            .unwrap_or(worktree);
        let outcome = session.run(
            Job {
                argv: self.command,
                env,
                cwd,
                as_root: self.root,
                ..Job::default()
            },
            &tell,
        )?;
        Ok(super::run::conclude(&outcome, context.json))
    }
}
