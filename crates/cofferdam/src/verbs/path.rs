//! `cofferdam path`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_launch::Naming;

use crate::context::Context;
use crate::{answers, output};

/// Print a sandbox's worktree
#[derive(Debug, clap::Args)]
pub(crate) struct Path {
    /// The sandbox [default: this worktree's]
    name: Option<String>,
}

impl Path {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let task = context.task(self.name.as_deref(), Naming::OrPrefix)?;
        let path = task.worktree()?.to_string_lossy();
        if context.json {
            output::json(&answers::Located {
                name: &task.name,
                worktree: path,
            });
        } else {
            output::line(path);
        }
        Ok(ExitCode::SUCCESS)
    }
}
