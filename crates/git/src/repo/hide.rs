//! Finds the paths that are masked.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cofferdam_store::files;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::command::records;
use super::repository::Repository;
use super::scan::Scan;
use crate::disk::path_of;
use crate::error::{GitError, Result};

/// Each is a mount, and engines slow down with thousands.
const MAX_HIDDEN: usize = 500;

/// Beside these, the credential files that git does not track are hidden.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hiding {
    /// Globs of the paths to mask.
    pub hide: Vec<String>,
    /// Globs of the credential files, or their folders, that are not.
    pub show: Vec<String>,
}

impl Hiding {
    /// Checks the globs, and sorts them.
    pub fn new(mut hide: Vec<String>, mut show: Vec<String>) -> Result<Self> {
        for globs in [&mut hide, &mut show] {
            compile(globs)?;
            globs.sort();
            globs.dedup();
        }
        Ok(Self { hide, show })
    }

    /// Those of the credential files that are neither shown nor tracked. `repositories` are the
    /// workspace's own and its submodules'.
    pub(crate) fn untracked(
        &self,
        mut files: Vec<PathBuf>,
        workspace: &Path,
        repositories: &[&Repository],
    ) -> Result<Vec<PathBuf>> {
        let shown = compile(&self.show)?;
        files.retain(|path| !matches_within(&shown, workspace, path));
        for repository in repositories {
            let own = files
                .iter()
                .filter_map(|it| it.strip_prefix(&repository.worktree).ok());
            let own = Vec::from_iter(own.map(Path::to_owned));
            for some in own.chunks(MAX_HIDDEN) {
                let git = repository.git().work_tree(&repository.worktree);
                let listed = git.args(["ls-files", "-z", "--"]).args(some).run()?;
                let tracked = BTreeSet::from_iter(
                    records(&listed).map(|it| repository.worktree.join(path_of(it))),
                );
                files.retain(|path| !tracked.contains(path));
            }
        }
        if files.len() > MAX_HIDDEN {
            let example = files[0].strip_prefix(workspace).unwrap_or(&files[0]);
            return Err(GitError::BadPattern {
                pattern: example.display().to_string(),
                why: format!(
                    "over {MAX_HIDDEN} files like it hold credentials; give their folder to --hide or --show"
                ),
            });
        }
        files.sort();
        Ok(files)
    }
}

/// Whether the path matches, or a folder above it in the workspace.
pub(crate) fn matches_within(globs: &GlobSet, workspace: &Path, path: &Path) -> bool {
    let relative = path.strip_prefix(workspace).unwrap_or(path);
    relative
        .ancestors()
        .any(|part| !part.as_os_str().is_empty() && globs.is_match(part))
}

/// The real paths that are masked in a workspace.
pub fn hidden_paths(workspace: &Path, hiding: &Hiding) -> Result<Vec<PathBuf>> {
    let mut hidden = find(workspace, &hiding.hide, &[], &mut Vec::new())?;
    let credentials = Scan::of(workspace, &hidden, |_| {}).credentials;
    if !credentials.is_empty() {
        let repositories = match Repository::discover(workspace)? {
            Some(own) => [own.submodules(), vec![own]].concat(),
            None => Vec::new(),
        };
        hidden.extend(hiding.untracked(credentials, workspace, &Vec::from_iter(&repositories))?);
    }
    Ok(hidden)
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
