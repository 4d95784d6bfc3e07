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

/// Whether `new` has one that could run a program, and that differs from `old`'s.
pub(crate) fn is_armed(repository: &Repository, old: Option<&Oid>, new: &Oid) -> Result<bool> {
    let list = |verb, trees: &[&Oid]| {
        let git = repository.git().args([verb, "-r", "--name-only", "-z"]);
        git.args(trees.iter().map(|oid| oid.as_str())).run()
    };
    let changed = match old {
        Some(old) => list("diff-tree", &[old, new])?,
        None => list("ls-tree", &[new])?,
    };
    let suspects = BTreeSet::from_iter(records(&changed).flat_map(holders));
    if suspects.is_empty() {
        return Ok(false);
    }
    let all = list("ls-tree", &[new])?;
    for folder in suspects {
        // Some file systems find a name in any letter case.
        let below = records(&all)
            .filter_map(|path| Some((path.strip_prefix(folder)?.to_ascii_lowercase(), path)));
        let below = Vec::from_iter(below);
        let find = |name: &[u8]| {
            below
                .iter()
                .find(|(it, _)| it == name)
                .map(|(_, path)| *path)
        };
        let is_hook = |name: &[u8]| {
            name == b"hooks" || (name.starts_with(b"hooks/") && !name.ends_with(b".sample"))
        };
        if find(b"head").is_none() {
            continue;
        } else if find(b"commondir").is_some() {
            return Ok(true);
        } else if !below.iter().any(|(name, _)| name.starts_with(b"objects")) {
            continue;
        }
        let runs = |path: &[u8]| {
            let name = [new.as_str().as_bytes(), b":", path].concat();
            let text = repository
                .git()
                .args(["cat-file", "blob"])
                .args([crate::disk::path_of(&name)])
                .run();
            // A link's target does not parse.
            text.and_then(|it| Config::parse(&it))
                .map_or(true, |it| it.0.iter().any(runs_a_program))
        };
        if below.iter().any(|(name, _)| is_hook(name)) || find(b"config").is_some_and(runs) {
            return Ok(true);
        }
    }
    Ok(false)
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
