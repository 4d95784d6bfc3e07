//! `cofferdam merge`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_git::{Merged, Method};
use cofferdam_launch::Naming;

use crate::context::Context;
use crate::output;

/// Land a task on the branch that it started from, wherever that is checked out
#[derive(Debug, clap::Args)]
pub(crate) struct Merge {
    /// The sandbox [default: this worktree's]
    name: Option<String>,
    /// As one commit
    #[arg(long)]
    squash: bool,
    /// Each commit again, on top of that branch
    #[arg(long, conflicts_with = "squash")]
    rebase: bool,
    /// Land hooks and settings that the host runs, and run the post-merge hook, without asking
    #[arg(long, short)]
    yes: bool,
}

impl Merge {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let method = match (self.squash, self.rebase) {
            (true, _) => Method::Squash,
            (_, true) => Method::Rebase,
            _ => Method::Merge,
        };
        let task = context.task(self.name.as_deref(), Naming::Whole)?;
        let merged = task.merge(method, self.yes, &context.observer())?;
        let Merged {
            into,
            commit,
            commits,
            review,
            ..
        } = &merged;
        if context.json {
            output::json(&merged);
        } else if *commits == 0 {
            output::line(format_args!("{into} has all of it already"));
        } else {
            let plural = if *commits == 1 { "" } else { "s" };
            output::line(format_args!(
                "{commits} commit{plural} landed on {into}, which is now at {commit:.12}"
            ));
            output::notices(
                review
                    .iter()
                    .map(|path| format!("the host may run or obey {}", path.replace('\n', "\\n"))),
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}
