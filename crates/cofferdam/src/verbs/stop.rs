//! `cofferdam stop`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_spec::Name;
use cofferdam_supervisor::{Report, Sandboxes};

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
        self.selection.tear_down(context, Sandboxes::stop)
    }
}

impl Selection {
    /// Acts on all at once, since each may take seconds. A sandbox that does not exist is no
    /// failure.
    pub(super) fn tear_down(
        &self,
        context: &Context,
        act: impl Fn(&Sandboxes, &Name) -> Result<Option<Report>, Failure> + Sync,
    ) -> Result<ExitCode, Failure> {
        let sandboxes = context.sandboxes()?;
        let names = match self.names.as_slice() {
            [] if self.all => sandboxes.names().iter().map(Name::to_string).collect(),
            [] => vec![context.sandbox(None)?.to_string()],
            names => names.to_vec(),
        };
        let mut teardown = Teardown::new(context.json);
        std::thread::scope(|scope| {
            let act = |name: &str| {
                let name = name.parse()?;
                let report = act(&sandboxes, &name)?;
                output::notices(sandboxes.take_news(&name)?);
                Ok(report)
            };
            let running: Vec<_> = names
                .iter()
                .map(|name| scope.spawn(move || act(name)))
                .collect();
            for (name, thread) in names.iter().zip(running) {
                let result = thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                if let Ok(Some(report)) = &result {
                    output::report(report);
                }
                let is_known = || sandboxes.names().iter().any(|it| it.to_string() == *name);
                if matches!(result, Ok(None)) && !context.json && !is_known() {
                    output::notice(format_args!("there is no sandbox named {name}"));
                }
                teardown.note("sandbox", name, result.map(|report| report.is_some()));
            }
        });
        Ok(teardown.finish())
    }
}
