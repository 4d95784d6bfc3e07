//! `cofferdam wait`

use std::process::ExitCode;
use std::time::{Duration, Instant};

use cofferdam_diagnostic::Failure;
use cofferdam_launch::{Naming, Task, Work};
use cofferdam_supervisor::State;

use crate::context::Context;
use crate::output;

/// Block until sandboxes are in a state, and print that state
#[derive(Debug, clap::Args)]
pub(crate) struct Wait {
    /// The sandboxes [default: this worktree's]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Until the first of them is, and not all
    #[arg(long)]
    any: bool,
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
        let mut names = Vec::from_iter(self.names.iter().map(|name| Some(name.as_str())));
        names.resize(names.len().max(1), None);
        let tasks = names
            .into_iter()
            .map(|name| context.task(name, Naming::OrPrefix));
        let (tasks, began) = (tasks.collect::<Result<Vec<_>, _>>()?, Instant::now());
        let sandboxes = context.sandboxes()?;
        for some in tasks.chunks(if self.any { tasks.len() } else { 1 }) {
            let limit = self
                .timeout
                .map(|it| Duration::from_secs(it).saturating_sub(began.elapsed()));
            let status = Task::wait_any(some, &self.until, limit, &context.observer());
            for task in some
                .iter()
                .filter(|task| status.as_ref().map_or(true, |it| it.name == task.name))
            {
                output::notices(sandboxes.take_news(&task.name)?);
            }
            let status = status?;
            if context.json {
                output::json(&Work::of(&sandboxes, &status).added_to(status));
            } else if tasks.len() > 1 || self.any {
                output::line(format_args!("{} {}", status.name, status.state));
            } else {
                output::line(status.state);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
