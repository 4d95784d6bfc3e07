//! `cofferdam ps`

use std::path::Path;
use std::process::ExitCode;
use std::time::SystemTime;

use cofferdam_diagnostic::Failure;
use cofferdam_supervisor::Status;

use crate::context::Context;
use crate::{answers, output};

/// List sandboxes, and what each is doing
#[derive(Debug, clap::Args)]
pub(crate) struct Ps {}

impl Ps {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let (all, mut sandboxes) = (context.sandboxes()?, Vec::new());
        for status in all.list() {
            match status {
                Ok(status) => sandboxes.push(status),
                Err(error) => output::notice(error),
            }
        }
        if context.json {
            output::json(&answers::Listed { sandboxes });
        } else {
            let now = SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_secs();
            let heading = ["NAME", "STATE", "STARTED", "BRANCH", "WORKTREE"].map(Into::into);
            output::table(
                [heading]
                    .into_iter()
                    .chain(sandboxes.iter().map(|it| row(it, now, &all.folders.home))),
            );
            for name in all.with_news() {
                output::notice(format_args!(
                    "{name} ended with something to tell; see `cofferdam sync {name}`"
                ));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn row(status: &Status, now: u64, home: &Path) -> [String; 5] {
    let state = match status.exit_status.filter(|_| status.pid.is_none()) {
        Some(exit_status) => format!("{} ({exit_status})", status.state),
        None => status.state.to_string(),
    };
    let age = match now.saturating_sub(status.started) {
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..86400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86400),
    };
    let worktree = status
        .worktree
        .strip_prefix(home)
        .map_or(status.worktree.clone(), |rest| Path::new("~").join(rest));
    [
        status.name.to_string(),
        state,
        age,
        status.branch.clone().unwrap_or("-".into()),
        worktree.display().to_string(),
    ]
}
