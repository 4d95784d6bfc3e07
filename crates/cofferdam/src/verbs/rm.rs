//! `cofferdam rm`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_launch::Task;

use super::stop::Selection;
use crate::answers::Item;
use crate::context::Context;
use crate::output;

/// Remove sandboxes' containers and homes. Worktrees and commits stay, unless you say otherwise
#[derive(Debug, clap::Args)]
pub(crate) struct Rm {
    #[command(flatten)]
    selection: Selection,
    /// Stop those that are running
    #[arg(long, short)]
    force: bool,
    /// Also remove the worktree and the branch that cofferdam made, once the work has landed
    #[arg(long)]
    worktree: bool,
    /// Even if it has not. The work is saved under a ref
    #[arg(long, requires = "worktree")]
    discard: bool,
}

impl Rm {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        self.selection
            .tear_down(context, |task| match self.worktree {
                true => self.with_worktree(context, task),
                false => self.alone(context, task),
            })
    }

    fn alone(&self, context: &Context, task: &Task) -> Result<Vec<Item>, Failure> {
        let Some(report) = task.remove(self.force, &context.observer())? else {
            return Ok(Vec::new());
        };
        output::report(&report);
        output::notices(task.leftovers());
        Ok(vec![Item::new("sandbox", task.name.as_str())])
    }

    fn with_worktree(&self, context: &Context, task: &Task) -> Result<Vec<Item>, Failure> {
        let observer = context.observer();
        let sandbox = task
            .sandboxes
            .exists(&task.name)
            .then(|| Item::new("sandbox", task.name.as_str()));
        let mut done = Vec::from_iter(sandbox);
        let Some(removed) =
            task.remove_worktree(&context.user(&observer)?, self.force, self.discard)?
        else {
            return Ok(done);
        };
        done.push(Item::new("worktree", &removed.worktree.to_string_lossy()));
        done.extend(removed.branch.iter().map(|name| Item::new("branch", name)));
        if let Some(saved) = &removed.saved {
            let branch =
                shlex::try_quote(removed.branch.as_deref().unwrap_or("BRANCH")).unwrap_or_default();
            output::notice(format_args!(
                "to get the discarded work back: cofferdam run --worktree {branch} --from {saved} AGENT"
            ));
            done.push(Item::new("saved", saved));
        }
        Ok(done)
    }
}
