//! `cofferdam wait`

use std::process::ExitCode;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_supervisor::State;

use crate::context::Context;
use crate::output;

/// Block until a sandbox is in a state, and print that state
#[derive(Debug, clap::Args)]
pub(crate) struct Wait {
    /// The sandbox [default: this worktree's]
    name: Option<String>,
    /// Any of starting, working, idle, needs-input and exited
    #[arg(
        long,
        value_name = "STATE[,STATE]",
        value_delimiter = ',',
        default_value = "exited"
    )]
    until: Vec<State>,
    /// Fail after this long
    #[arg(long, value_name = "SECS")]
    timeout: Option<u64>,
}

impl Wait {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let (name, limit) = (
            context.sandbox(self.name.as_deref())?,
            self.timeout.map(Duration::from_secs),
        );
        let sandboxes = context.sandboxes()?;
        let status = sandboxes.wait(&name, &self.until, limit);
        output::notices(sandboxes.take_news(&name)?);
        let status = status?;
        if context.json {
            output::json(&status)
        } else {
            output::line(status.state)
        }
        Ok(ExitCode::SUCCESS)
    }
}
