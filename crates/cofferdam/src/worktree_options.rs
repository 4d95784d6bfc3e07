//! The options that choose a worktree, and what the sandbox sees of it.

use cofferdam_diagnostic::Failure;
use cofferdam_sandbox::{Purpose, Settings, Workspace};

use crate::context::Context;
use crate::output;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Worktree")]
pub(crate) struct WorktreeOptions {
    /// Run in BRANCH's worktree; the branch and the worktree are made if need be
    #[arg(long, value_name = "BRANCH")]
    worktree: Option<String>,
    /// Show the matching files and folders of the worktree as empty and read-only
    #[arg(long, value_name = "GLOB")]
    pub(crate) hide: Vec<String>,
}

impl WorktreeOptions {
    /// The workspace around the current folder, unless the options name another.
    pub(crate) fn workspace(&self, context: &Context, purpose: Purpose) -> Result<Workspace, Failure> {
        let here = Workspace::around(".".as_ref())?;
        let Some(branch) = &self.worktree else { return Ok(here) };
        let folders = context.folders()?;
        let (workspace, notices) =
            Settings::load(&folders.config)?.worktree.enter(branch, &here, &folders, purpose)?;
        notices.iter().for_each(output::notice);
        Ok(workspace)
    }
}
