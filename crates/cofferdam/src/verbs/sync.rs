//! `cofferdam sync`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_supervisor::SandboxError;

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
            Some(name) => context.sandbox(Some(name))?,
            None => Workspace::around(".".as_ref())?.name(),
        };
        let sandboxes = context.sandboxes()?;
        let (reports, news) = (sandboxes.sync(&name)?, sandboxes.take_news(&name)?);
        output::notices(&news);
        output::notices(sandboxes.notices_so_far(&name));
        if reports.is_empty() && news.is_empty() && self.name.is_some() {
            return Err(SandboxError::Unknown { name }.into());
        }
        if context.json {
            let synced = reports.iter().map(|(name, report)| answers::SyncedSandbox {
                name,
                git: &report.git,
            });
            output::json(&answers::Synced {
                sandboxes: synced.collect(),
            });
        } else {
            for (_, report) in reports.iter().filter(|(_, report)| !report.text.is_empty()) {
                output::line(report.text.trim_end());
            }
        }
        let is_whole = reports.iter().all(|(_, report)| report.missing().is_none());
        Ok(if is_whole {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}
