//! `cofferdam checkpoints` and `cofferdam undo`

use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use cofferdam_diagnostic::Failure;
use cofferdam_git::{Checkpoint, Moment, Workspace};
use cofferdam_supervisor::SandboxError;

use crate::context::Context;
use crate::{answers, output};

/// List the worktree's snapshots
#[derive(Debug, clap::Args)]
pub(crate) struct Checkpoints {
    /// A sandbox of the worktree [default: this worktree]
    name: Option<String>,
}

/// Put the worktree, the index and the branch back, to the newest checkpoint that differs
#[derive(Debug, clap::Args)]
pub(crate) struct Undo {
    /// A sandbox of the worktree [default: this worktree]
    name: Option<String>,
    /// Go to this checkpoint instead
    #[arg(long, value_name = "ID")]
    to: Option<u64>,
}

fn workspace(context: &Context, name: Option<&str>) -> Result<Workspace, Failure> {
    let Some(name) = name.map(str::parse).transpose()? else {
        return Ok(Workspace::around(".".as_ref())?);
    };
    let status = context.sandboxes()?.status(&name)?;
    Ok(Workspace::around(
        &status.ok_or(SandboxError::Unknown { name })?.worktree,
    )?)
}

impl Checkpoints {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let Workspace {
            root, repository, ..
        } = workspace(context, self.name.as_deref())?;
        let all =
            cofferdam_git::Checkpoints::of(&context.folders()?.state, &root, repository.as_ref());
        let checkpoints = all.list()?;
        if context.json {
            output::json(&answers::Checkpoints { checkpoints });
            return Ok(ExitCode::SUCCESS);
        }
        output::line(format_args!(
            "{:>4}  {:<20}  {:<18}  HEAD",
            "ID", "TIME", "TAKEN"
        ));
        for checkpoint in &checkpoints {
            let time = humantime::format_rfc3339_seconds(
                UNIX_EPOCH + Duration::from_secs(checkpoint.time),
            );
            let (id, moment) = (checkpoint.id, moment(checkpoint));
            output::line(format_args!(
                "{id:>4}  {time}  {moment:<18}  {}",
                head(checkpoint)
            ));
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Undo {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let Workspace {
            root, repository, ..
        } = workspace(context, self.name.as_deref())?;
        let restored = cofferdam_git::undo(
            &context.folders()?.state,
            &root,
            repository.as_ref(),
            self.to,
        )?;
        if context.json {
            output::json(&restored);
            return Ok(ExitCode::SUCCESS);
        }
        for text in &restored.warnings {
            output::notice(text);
        }
        output::notice(format_args!(
            "back at checkpoint {}, taken {}; files changed: {}. `cofferdam undo --to {}` reverses this",
            restored.to.id,
            moment(&restored.to),
            restored.files,
            restored.from
        ));
        Ok(ExitCode::SUCCESS)
    }
}

fn moment(checkpoint: &Checkpoint) -> &'static str {
    match checkpoint.moment {
        Moment::Start => "before a run",
        Moment::Prompt => "at a prompt",
        Moment::Turn => "after a turn",
        Moment::Exit => "after a run",
        Moment::Undo => "before an undo",
    }
}

fn head(Checkpoint { branch, commit, .. }: &Checkpoint) -> String {
    let branch = branch
        .as_deref()
        .map(|name| name.trim_start_matches("refs/heads/"));
    let words = branch
        .into_iter()
        .chain(commit.as_deref().and_then(|id| id.get(..12)));
    Vec::from_iter(words).join(" ")
}
