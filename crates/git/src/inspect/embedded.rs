//! Finds a bare repository in a commit. The host's git would obey it in any checkout.

use std::collections::BTreeSet;

use super::disarm::runs_a_program;
use crate::error::Result;
use crate::refs::names::Oid;
use crate::repo::command::records;
use crate::repo::config::Config;
use crate::repo::repository::Repository;

/// A change at or below one of these names can arm the folder that has it.
const PARTS: [&str; 6] = ["commondir", "config", "head", "hooks", "objects", "refs"];

/// Past these, a commit is taken to be armed unseen.
const MAX_CONFIGS: usize = 1000;
const MAX_SUSPECTS: usize = 100_000;

/// Whether `new` has one that could run a program, and that differs from `old`'s.
pub(crate) fn is_armed(repository: &Repository, old: Option<&Oid>, new: &Oid) -> Result<bool> {
    let list = |verb, trees: &[&Oid]| {
        let git = repository
            .git()
            .bounded()
            .args([verb, "-r", "--name-only", "-z"]);
        // Git would read the index, for attributes that it has no use for.
        let git = git.env("GIT_INDEX_FILE", repository.git_dir.join("no-index"));
        git.args(trees.iter().map(|oid| oid.as_str())).run()
    };
    let changed = match old {
        Some(old) => list("diff-tree", &[old, new])?,
        None => list("ls-tree", &[new])?,
    };
    let mut suspects = BTreeSet::new();
    for path in records(&changed) {
        suspects.extend(holders(path));
        if suspects.len() > MAX_SUSPECTS {
            return Ok(true);
        }
    }
    if suspects.is_empty() {
        return Ok(false);
    }
    let listed = list("ls-tree", &[new])?;
    // Some file systems find a name in any letter case.
    let mut all = Vec::from_iter(records(&listed));
    all.sort_by(|one, other| folded(one).cmp(folded(other)));
    let mut read = 0;
    for folder in suspects {
        let starting = |name: &str| {
            let start = [folder, name.as_bytes()].concat();
            let first = all.partition_point(|path| folded(path).lt(folded(&start)));
            let starts = move |path: &&[u8]| {
                path.get(..start.len())
                    .is_some_and(|it| it.eq_ignore_ascii_case(&start))
            };
            all[first..].iter().copied().take_while(starts)
        };
        let named = |name: &str| {
            let length = folder.len() + name.len();
            starting(name).take_while(move |path| path.len() == length)
        };
        let has = |name| named(name).next().is_some();
        if !has("head") {
            continue;
        } else if has("commondir") {
            return Ok(true);
        } else if starting("objects").next().is_none() {
            continue;
        }
        let runs = |path: &[u8]| {
            let name = [new.as_str().as_bytes(), b":", path].concat();
            let git = repository.git().bounded().args(["cat-file", "blob"]);
            read += 1;
            // A link's target does not parse.
            read > MAX_CONFIGS
                || (git.args([crate::disk::path_of(&name)]).run())
                    .and_then(|it| Config::parse(&it))
                    .map_or(true, |it| it.0.iter().any(runs_a_program))
        };
        let is_hook = |path: &[u8]| !path.ends_with(b".sample");
        if has("hooks") || starting("hooks/").any(is_hook) || named("config").any(runs) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn folded(path: &[u8]) -> impl Iterator<Item = u8> {
    path.iter().map(u8::to_ascii_lowercase)
}

/// Each with a slash at its end.
fn holders(path: &[u8]) -> Vec<&[u8]> {
    let (mut found, mut start) = (Vec::new(), 0);
    for part in path.split(|byte| *byte == b'/') {
        if start > 0
            && PARTS
                .iter()
                .any(|it| part.eq_ignore_ascii_case(it.as_bytes()))
        {
            found.push(&path[..start]);
        }
        start += part.len() + 1;
    }
    found
}
