//! `cofferdam stop`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_launch::{Naming, Task};
use cofferdam_supervisor::SandboxError;

use crate::answers::Item;
use crate::context::Context;
use crate::output;
use crate::teardown::Teardown;

/// End sandboxes' commands, and bring their commits to the host
#[derive(Debug, clap::Args)]
pub(crate) struct Stop {
    #[command(flatten)]
    selection: Selection,
}

#[derive(Debug, clap::Args)]
pub(super) struct Selection {
    /// The sandboxes [default: this worktree's]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// All of this user's sandboxes
    #[arg(long, conflicts_with = "names")]
    all: bool,
}

impl Stop {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        self.selection.tear_down(context, |task| {
            let report = task.sandboxes.stop(&task.name)?;
            let done = report
                .as_ref()
                .map(|_| Item::new("sandbox", task.name.as_str()));
            report.iter().for_each(output::report);
            match report.and_then(|it| it.missing()) {
                Some(why) => Err(SandboxError::WorkMissing {
                    name: task.name.clone(),
                    why,
                }
                .into()),
                None => Ok(Vec::from_iter(done)),
            }
        })
    }
}

impl Selection {
    /// Acts on all at once, since each may take seconds. `act` returns what it has ended. A sandbox
    /// that does not exist is no failure.
    pub(super) fn tear_down(
        &self,
        context: &Context,
        act: impl Fn(&Task) -> Result<Vec<Item>, Failure> + Sync,
    ) -> Result<ExitCode, Failure> {
        let sandboxes = context.sandboxes()?;
        let names: Vec<Option<String>> = match self.names.as_slice() {
            [] if self.all => sandboxes
                .names()
                .iter()
                .map(|it| Some(it.to_string()))
                .collect(),
            [] => vec![None],
            names => names.iter().cloned().map(Some).collect(),
        };
        // All are found first, since removing a worktree may take our own folder away.
        let mut tasks = Vec::new();
        for name in names {
            tasks.push(match (context.task(name.as_deref(), Naming::Whole), name) {
                (Ok(task), _) => (task.name.to_string(), Ok(task)),
                (Err(failure), Some(name)) => (name, Err(failure)),
                (Err(failure), None) => return Err(failure),
            });
        }
        let act = |task: &Result<Task, Failure>| {
            let task = task.as_ref().map_err(Clone::clone)?;
            let (existed, done) = (sandboxes.exists(&task.name), act(task)?);
            output::notices(sandboxes.take_news(&task.name)?);
            if done.is_empty() && !existed && !context.json {
                output::notice(format_args!("there is no sandbox named {}", task.name));
            }
            Ok(done)
        };
        let mut teardown = Teardown::new(context.json);
        std::thread::scope(|scope| {
            let running = Vec::from_iter(
                tasks
                    .iter()
                    .map(|(name, task)| (name, scope.spawn(|| act(task)))),
            );
            for (name, thread) in running {
                match thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                {
                    Ok(done) => done
                        .iter()
                        .for_each(|it| teardown.note(&it.kind, &it.name, Ok(true))),
                    Err(failure) => teardown.note("sandbox", name, Err(failure)),
                }
            }
        });
        Ok(teardown.finish())
    }
}
