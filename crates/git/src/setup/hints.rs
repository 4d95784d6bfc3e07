//! What a start tells the user about the workspace, and the help that it gives a new worktree.

use std::io;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::files;

use crate::repo::repository::Repository;

const NAMED: usize = 4;

/// One line, unless the sandbox's last start hid the same.
pub(crate) fn hidden(store: &Path, workspace: &Path, credentials: &[PathBuf]) -> Option<String> {
    let short = |path: &PathBuf| {
        path.strip_prefix(workspace)
            .unwrap_or(path)
            .display()
            .to_string()
    };
    let names = Vec::from_iter(credentials.iter().map(short));
    let (told, all) = (store.join("told-hidden"), names.join("\n"));
    if std::fs::read_to_string(&told).unwrap_or_default() == all {
        return None;
    }
    fs_err::write(told, all).or_log("remember what was told");
    let said = || {
        format!(
            "hidden, as credentials that git does not track: {}; `--show GLOB` lifts that",
            some(&names)
        )
    };
    (!names.is_empty()).then(said)
}

pub(crate) fn unshared(count: usize) -> Option<String> {
    let said = || {
        format!(
            "files that had a hard link outside the worktree now have a copy of their own: {count}"
        )
    };
    (count > 0).then(said)
}

/// Takes the outcome of the first checkpoint.
pub(crate) fn unkept(too_large: crate::error::Result<Vec<PathBuf>>) -> Option<String> {
    match too_large {
        Ok(paths) if paths.is_empty() => None,
        Ok(paths) => {
            let names = Vec::from_iter(paths.iter().map(|path| path.display().to_string()));
            Some(format!(
                "too large for a checkpoint, so `undo` cannot bring it back: {}",
                some(&names)
            ))
        }
        Err(error) => Some(format!(
            "no checkpoint could be taken, so `undo` cannot go back to now: {error}"
        )),
    }
}

fn some(names: &[String]) -> String {
    let first = names[..names.len().min(NAMED)]
        .join(", ")
        .replace('\n', " ");
    match names.len().saturating_sub(NAMED) {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// Git runs the stubs that Husky generates and ignores, so a new worktree has no hooks at all.
/// The sandbox's `copy` of `folder` gets those of another worktree.
pub(crate) fn lend_husky(
    repository: &Repository,
    folder: &Path,
    copy: &Path,
    notices: &mut Vec<String>,
) -> io::Result<()> {
    let has_stubs = |folder: &Path| files::children(&folder.join("_")).next().is_some();
    let Ok(relative) = folder.strip_prefix(&repository.worktree) else {
        return Ok(());
    };
    if !folder.ends_with(".husky") || has_stubs(folder) {
        return Ok(());
    }
    let others = repository
        .siblings()
        .into_iter()
        .map(|top| top.join(relative));
    // Another sandbox may have put a link there.
    let is_real = |other: &PathBuf| files::real(&other.join("_")) == other.join("_");
    match others.filter(is_real).find(|other| has_stubs(other)) {
        Some(other) => {
            fs_err::create_dir_all(copy.join("_"))?;
            for stub in
                files::children(&other.join("_")).filter(|it| !it.is_symlink() && it.is_file())
            {
                fs_err::copy(
                    &stub,
                    copy.join("_").join(stub.file_name().unwrap_or_default()),
                )?;
            }
        }
        None => notices.push(
            "Husky's hooks will not run until the project's dependencies are installed".into(),
        ),
    }
    Ok(())
}
