//! What the user is told about one worktree.

use cofferdam_diagnostic::log::OrLog;

use super::pair::Pair;
use super::pushes::Pushes;
use crate::disk::spelling;
use crate::error::Result;
use crate::refs::names::{Oid, short_branch};
use crate::repo::command::records;
use crate::repo::repository::Repository;
use crate::summary::{ParkedRef, Work};

pub(super) fn work(pair: &mut Pair, pushes: &Pushes) -> Result<Work> {
    let host = pair.host.read()?;
    let (ledger, repository) = (&pair.journal.ledger, &pair.checkout.repository);
    let parked = ledger
        .parked
        .iter()
        .chain(ledger.abandoned.iter().map(|(name, parked)| (name, parked)));
    let parked = parked.map(|(name, parked)| ParkedRef {
        name: name.clone(),
        at: parked.at.clone(),
        commit: parked.oid.to_string(),
        reason: parked.reason,
    });
    let mut work = Work {
        branch: host
            .head
            .as_ref()
            .and_then(|head| Some(short_branch(head.branch()?).to_owned())),
        head: host.head_commit().map(Oid::to_string),
        parked: parked.collect(),
        unsynced: ledger
            .unsynced
            .iter()
            .map(|(name, (_, why))| (name.clone(), why.clone()))
            .collect(),
        unconfirmed_pushes: pushes.unconfirmed().collect(),
        ..Work::default()
    };
    let start = ledger.start.as_ref();
    if let Some(head) = host.head_commit().filter(|head| Some(*head) != start) {
        // The host may have pruned the first commit, and the figures are not worth failing for.
        work.commits = commits(repository, start, head)
            .or_log("count commits")
            .unwrap_or_default();
        work.changed_files = changed_files(repository, start, head)
            .or_log("list changes")
            .unwrap_or_default();
    }
    Ok(work)
}

fn commits(repository: &Repository, start: Option<&Oid>, head: &Oid) -> Result<u64> {
    let git = repository
        .git()
        .args(["rev-list", "--count", head.as_str()]);
    Ok(git
        .args(start.map(|start| format!("^{start}")))
        .text()?
        .parse()
        .unwrap_or_default())
}

fn changed_files(repository: &Repository, start: Option<&Oid>, head: &Oid) -> Result<Vec<String>> {
    let verb = if start.is_some() {
        "diff-tree"
    } else {
        "ls-tree"
    };
    let trees = start.into_iter().chain([head]).map(Oid::as_str);
    let listed = repository
        .git()
        .bounded()
        .args([verb, "-r", "--name-only", "-z"])
        .args(trees)
        .run()?;
    Ok(records(&listed).map(spelling::shown).collect())
}
