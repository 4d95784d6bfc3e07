//! `cofferdam ps`

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_supervisor::{Concern, Status};

use crate::context::Context;
use crate::rows::Cells;
use crate::{answers, output};

/// List sandboxes, what each is doing, and which want attention
#[derive(Debug, clap::Args)]
pub(crate) struct Ps {}

impl Ps {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let (all, mut sandboxes) = (context.sandboxes()?, Vec::new());
        for status in cofferdam_launch::overview(&all) {
            match status {
                Ok(status) => sandboxes.push(status),
                Err(error) => output::notice(error),
            }
        }
        if context.json {
            output::json(&answers::Listed { sandboxes });
            return Ok(ExitCode::SUCCESS);
        }
        let heading = [
            "NAME",
            "STATE",
            "FOR",
            "BRANCH",
            "AHEAD",
            "DIRTY",
            "PORTS",
            "ATTENTION",
            "WORKTREE",
        ];
        let rows = sandboxes.iter().flat_map(|it| {
            [row(it, &all.folders.home)]
                .into_iter()
                .chain(service_rows(it))
        });
        output::table([heading.map(Into::into)].into_iter().chain(rows));
        let disks = sandboxes
            .iter()
            .flat_map(|it| &it.attention)
            .filter(|it| it.kind == Concern::Disk);
        output::notices(BTreeSet::from_iter(disks.map(|it| &it.detail)));
        for name in all.with_news() {
            output::notice(format_args!(
                "{name} ended with something to tell; see `cofferdam sync {name}`"
            ));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Below their sandbox's, while that runs.
fn service_rows(status: &Status) -> impl Iterator<Item = [String; 9]> {
    let services = status.services.iter().filter(|_| status.pid.is_some());
    services.map(|service| {
        let mut row: [String; 9] = Default::default();
        row[0] = format!("  {}", service.name);
        row[1] = format!("{:?}", service.state).to_lowercase();
        row[1].extend(service.exit_status.map(|it| format!(" ({it})")));
        row
    })
}

fn row(status: &Status, home: &Path) -> [String; 9] {
    let Cells {
        state,
        age,
        ahead,
        uncommitted,
        ports,
        attention,
    } = Cells::of(status);
    let worktree = status
        .worktree
        .strip_prefix(home)
        .map_or(status.worktree.clone(), |rest| Path::new("~").join(rest));
    let branch = status.branch.clone().unwrap_or("-".into());
    [
        status.name.to_string(),
        state,
        age,
        branch,
        ahead,
        uncommitted,
        ports,
        attention,
        worktree.display().to_string(),
    ]
}
