//! Finds the paths that `--hide` masks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cofferdam_store::files;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use walkdir::WalkDir;

use crate::error::{GitError, Result};

/// Each is a mount, and engines slow down with thousands.
const MAX_HIDDEN: usize = 500;

pub fn check_patterns(patterns: &[String]) -> Result<()> {
    compile(patterns).map(drop)
}

/// The real paths that the patterns mask in a worktree.
pub fn hidden_paths(workspace: &Path, patterns: &[String]) -> Result<Vec<PathBuf>> {
    find(workspace, patterns, &[], &mut Vec::new())
}

/// As in `.gitignore`, a pattern with no inner slash matches at any depth.
pub(crate) fn compile(patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let bad = |why: String| GitError::BadPattern {
            pattern: pattern.clone(),
            why,
        };
        let trimmed = pattern.trim_end_matches('/');
        let relative = trimmed.trim_start_matches("./").trim_start_matches('/');
        if relative
            .split('/')
            .any(|part| ["", ".", ".."].contains(&part))
            || pattern.starts_with('!')
        {
            return Err(bad("it names nothing below the worktree's top".into()));
        }
        let glob = if trimmed.contains('/') {
            relative.to_owned()
        } else {
            format!("**/{relative}")
        };
        set.add(
            GlobBuilder::new(&glob)
                .literal_separator(true)
                .build()
                .map_err(|error| bad(error.kind().to_string()))?,
        );
    }
    set.build().map_err(|error| GitError::BadPattern {
        pattern: patterns.join(" "),
        why: error.to_string(),
    })
}

/// Real paths in `workspace`, outside `skipped`. A link counts as what it leads to.
pub(crate) fn find(
    workspace: &Path,
    patterns: &[String],
    skipped: &[PathBuf],
    notices: &mut Vec<String>,
) -> Result<Vec<PathBuf>> {
    let set = compile(patterns)?;
    if patterns.is_empty() || !workspace.exists() {
        return Ok(Vec::new());
    }
    let (mut found, mut used) = (BTreeSet::new(), BTreeSet::new());
    let mut walk = WalkDir::new(workspace).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Ok(entry) => entry,
            // What cannot be searched might hold a match.
            Err(error) => {
                found.extend(
                    error
                        .path()
                        .filter(|path| path.is_dir() && *path != workspace)
                        .map(Path::to_owned),
                );
                continue;
            }
        };
        let skip = entry.file_name() == ".git" || skipped.iter().any(|path| path == entry.path());
        let matches = if skip {
            Vec::new()
        } else {
            set.matches(entry.path().strip_prefix(workspace).unwrap_or(entry.path()))
        };
        if entry.file_type().is_dir() && (skip || !matches.is_empty()) {
            walk.skip_current_dir();
        }
        if !matches.is_empty() {
            let path = files::real(entry.path());
            let shown = path.starts_with(workspace)
                && path != workspace
                && path.exists()
                && !path.ends_with(".git");
            let covered = skipped
                .iter()
                .any(|top| top.starts_with(workspace) && path.starts_with(top));
            found.extend((shown && !covered).then_some(path));
            used.extend(matches);
        }
        if found.len() > MAX_HIDDEN {
            let why = format!("over {MAX_HIDDEN} paths match; name their folder");
            return Err(GitError::BadPattern {
                pattern: patterns.join(" "),
                why,
            });
        }
    }
    let unused = patterns
        .iter()
        .enumerate()
        .filter(|(index, _)| !used.contains(index));
    notices.extend(
        unused.map(|(_, pattern)| format!("nothing is hidden by `{pattern}`: no path matches it")),
    );
    Ok(found.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slash_ties_a_pattern_to_the_top() {
        let matches = |pattern: &str, path| compile(&[pattern.to_owned()]).unwrap().is_match(path);
        assert!(
            matches(".env*", "a/b/.env.local")
                && matches("keys/", "a/keys")
                && matches("./.env", ".env")
        );
        assert!(
            !matches("/.env", "a/.env")
                && !matches("a/*.key", "a/b/c.key")
                && !matches("a/*.key", "b/a/c.key")
        );
        for pattern in ["", "/", "../x", "!x", "[a"] {
            assert!(
                matches!(
                    compile(&[pattern.to_owned()]),
                    Err(GitError::BadPattern { .. })
                ),
                "{pattern}"
            );
        }
    }
}
