//! `cofferdam checkpoints` and `cofferdam undo`

use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use cofferdam_diagnostic::Failure;
use cofferdam_git::{Checkpoint, Moment};
use cofferdam_launch::Naming;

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

impl Checkpoints {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let checkpoints = context
            .task(self.name.as_deref(), Naming::OrPrefix)?
            .checkpoints()?;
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
        let restored = context
            .task(self.name.as_deref(), Naming::Whole)?
            .undo(self.to)?;
        if context.json {
            output::json(&restored);
            return Ok(ExitCode::SUCCESS);
        }
        for text in &restored.warnings {
            output::notice(text);
        }
        output::notice(format_args!(
            "back at checkpoint {}, taken {}; files changed: {}. `cofferdam undo {}--to {}` reverses this",
            restored.to.id,
            moment(&restored.to),
            restored.files,
            self.name.map(|name| name + " ").unwrap_or_default(),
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
