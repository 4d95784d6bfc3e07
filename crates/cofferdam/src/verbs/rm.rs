//! `cofferdam rm`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;

use super::stop::Selection;
use crate::context::Context;

/// Remove sandboxes' containers and homes. Worktrees and commits stay
#[derive(Debug, clap::Args)]
pub(crate) struct Rm {
    #[command(flatten)]
    selection: Selection,
    /// Stop those that are running
    #[arg(long, short)]
    force: bool,
}

impl Rm {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        self.selection.tear_down(context, |sandboxes, name| {
            let stopped = if self.force {
                sandboxes.stop(name)?
            } else {
                None
            };
            Ok(sandboxes
                .remove(name)?
                .map(|removed| stopped.clone().unwrap_or(removed))
                .or(stopped))
        })
    }
}
