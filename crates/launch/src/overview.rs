//! What each sandbox is doing, with what git knows of its worktree.

use std::thread;

use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_store::StoreError;
use cofferdam_supervisor::{Attention, Concern, Sandboxes, State, Status, low_disk};

use crate::task::Task;

/// So many worktrees are looked at side by side.
const AT_ONCE: usize = 8;

/// The part of a status that takes a look at the worktree.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Work {
    ahead: Option<u64>,
    uncommitted: Option<u64>,
    attention: Vec<Attention>,
}

impl Work {
    pub fn of(sandboxes: &Sandboxes, status: &Status) -> Self {
        let mut work = Self::default();
        work.attention
            .extend(low_disk(&[&sandboxes.folders.state, &status.worktree]));
        let task = Task::of(sandboxes, status)
            .git()
            .map_err(|failure| failure.message);
        let progress = task.and_then(|it| it.progress().map_err(|error| error.to_string()));
        if let Some(progress) = progress.or_log("look at a worktree") {
            (work.ahead, work.uncommitted) = (progress.ahead, Some(progress.uncommitted));
            let unfinished = || {
                Some(format!(
                    "a {} is in progress",
                    sandboxes.unfinished(&status.name)?
                ))
            };
            let conflict = progress
                .conflict
                .map(|path| format!("{path} has a conflict"));
            let conflict =
                conflict.or_else(|| (status.state != State::Working).then(unfinished)?);
            work.attention
                .extend(conflict.map(|detail| Attention::new(Concern::Conflict, detail)));
        }
        work
    }

    pub fn added_to(&self, mut status: Status) -> Status {
        (status.ahead, status.uncommitted) = (self.ahead, self.uncommitted);
        status.attention.extend(self.attention.iter().cloned());
        status.attention.sort_by_key(|it| it.kind);
        status
    }
}

pub fn overview(sandboxes: &Sandboxes) -> Vec<Result<Status, StoreError>> {
    let mut all = sandboxes.list();
    let share = all.len().div_ceil(AT_ONCE).max(1);
    thread::scope(|scope| {
        for some in all.chunks_mut(share) {
            scope.spawn(log::carried(|| {
                for status in some.iter_mut().flatten() {
                    *status = Work::of(sandboxes, status).added_to(status.clone());
                }
            }));
        }
    });
    all
}
