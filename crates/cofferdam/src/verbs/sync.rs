//! `cofferdam sync`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_sandbox::{SandboxError, Workspace};

use crate::context::Context;
use crate::{answers, output};

/// Bring a sandbox's commits to the host, also after a crash
#[derive(Debug, clap::Args)]
pub(crate) struct Sync {
    /// The sandbox [default: this worktree's]
    name: Option<String>,
}

impl Sync {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        // The worktree's own name also stands for its throwaway sandboxes.
        let name = match &self.name {
            Some(name) => name.parse()?,
            None => Workspace::around(".".as_ref())?.name(),
        };
        let reports = cofferdam_sandbox::sync(&context.folders()?, &name)?;
        if reports.is_empty() && self.name.is_some() {
            return Err(SandboxError::Unknown { name }.into());
        }
        if context.json {
            let synced =
                reports.iter().map(|(name, report)| answers::SyncedSandbox { name, git: &report.json });
            output::json(&answers::Synced { sandboxes: synced.collect() });
        } else {
            let changed = reports.iter().filter(|(_, report)| !report.text.is_empty());
            changed.for_each(|(_, report)| output::line(report.text.trim_end()));
        }
        Ok(ExitCode::SUCCESS)
    }
}
