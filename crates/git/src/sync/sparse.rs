//! Brings back the files that a sparse checkout inside took away. Its patterns do not cross, so
//! the host and the next run would take those files for deleted.

use super::pair::Pair;
use super::round::Round;
use crate::disk::{self, path_of};
use crate::error::Result;
use crate::repo::command::terminated;
use crate::sides::index::Draft;
use crate::sides::private::TEXT_LIMIT;

const PATTERNS: &str = "info/sparse-checkout";

/// The container must have ended.
pub(super) fn restore(pair: &mut Pair, round: &Round) -> Result<()> {
    let Pair {
        private,
        checkout,
        quarantine,
        host,
        ..
    } = pair;
    let repository = &checkout.repository;
    let patterns = private
        .top
        .read(private.admin.join(PATTERNS), TEXT_LIMIT)
        .ok()
        .flatten();
    let is_changed =
        patterns.is_some() && patterns != disk::read(&repository.git_dir.join(PATTERNS))?;
    let Some(index) = round.inside.index.as_ref().filter(|_| is_changed) else {
        return Ok(());
    };
    let inside = index.list(quarantine, true)?.entries;
    let file = host.index()?;
    let hosts = file.list(quarantine, true)?.entries;
    let draft = Draft::of(&file, quarantine)?;
    let is_lost = |path: &&[u8]| {
        hosts.get(path).is_some_and(|entry| !entry.is_skipped())
            && repository
                .worktree
                .join(path_of(path))
                .symlink_metadata()
                .is_err()
    };
    let skipped = inside
        .starting_at(b"")
        .filter(|(_, entry)| entry.is_skipped());
    let lost = terminated(skipped.map(|(path, _)| path).filter(is_lost));
    // The quarantine has no settings, so no filter runs.
    let mut git = draft.git().work_tree(&repository.worktree);
    for key in ["core.autocrlf", "core.eol"] {
        if let Some(value) = pair.config.get(key) {
            git = git.set(&format!("{key}={value}"));
        }
    }
    git.args(["checkout-index", "-z", "--stdin"])
        .input(lost)
        .run()
        .map(drop)
}
