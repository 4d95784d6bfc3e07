//! Puts a workspace, its index and its HEAD back to a checkpoint.

use std::io::{self, Write};
use std::path::Path;

use cofferdam_store::{Confined, files};
use serde::Serialize;

use super::listing::{Content, Entry};
use super::shelf::{Checkpoint, Shelf};
use super::{Checkpoints, blobs, take};
use crate::disk::path_of;
use crate::error::{GitError, Result};
use crate::refs::names::PARKING;
use crate::repo::credentials;
use crate::repo::repository::Repository;

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Restored {
    pub to: Checkpoint,
    /// The id of the one that holds what was there before.
    pub from: u64,
    pub files: usize,
    /// The files that could not be put back, and what was set aside again.
    pub warnings: Vec<String>,
}

pub(super) fn restore(
    of: &Checkpoints,
    shelf: &Shelf,
    now: &Checkpoint,
    wanted: &Checkpoint,
) -> Result<Restored> {
    let (present, past) = (shelf.listing(now.id)?, shelf.listing(wanted.id)?);
    let (mut files, mut warnings) = (0, Vec::new());
    if let Some(repository) = of.repositories.first() {
        warnings.extend(save_other_branch(repository, now, wanted)?);
        restore_git(repository, &shelf.index(wanted.id)?, now, wanted)?;
    }
    let top = Confined::open(&of.workspace)?;
    let lacks = |it: &Checkpoint, path: &Path| {
        it.hidden
            .iter()
            .chain(&it.too_large)
            .any(|name| path.starts_with(name))
    };
    let mut note = |path: &Path, outcome: Result<()>| match outcome {
        Ok(()) => files += 1,
        Err(error) => warnings.push(format!("{} is left as it is: {error}", path.display())),
    };
    for path in present
        .keys()
        .filter(|path| !past.contains_key(*path))
        .map(|path| path_of(path))
    {
        if !lacks(wanted, path) && !credentials::holds_one(&of.workspace.join(path)) {
            note(path, remove(&top, path));
        }
    }
    for (name, entry) in past
        .iter()
        .filter(|(path, entry)| !present.get(*path).is_some_and(|it| it.is_same(entry)))
    {
        let path = path_of(name);
        // What is there must be in the checkpoint that was just taken.
        if top.stat(path).is_ok()
            && !present.contains_key(name)
            && !of.workspace.join(path).is_dir()
        {
            note(
                path,
                Err(io::Error::other("it is hidden, or too large to keep").into()),
            );
        } else {
            note(path, put(of, shelf, &top, path, entry));
        }
    }
    // A checkpoint holds no empty folder, and git needs these.
    for folder in past
        .keys()
        .filter_map(|path| path.strip_suffix(b".git/HEAD").map(|_| path_of(path)))
    {
        for name in ["refs", "objects"] {
            top.make_folder(folder.with_file_name(name))?;
        }
    }
    Ok(Restored {
        to: wanted.clone(),
        from: now.id,
        files,
        warnings,
    })
}

/// Whether going back to `other` would change nothing. Their digests can differ all the same: a file
/// counts as committed only while the index's stat data are fresh, and is otherwise kept.
pub(super) fn are_alike(
    of: &Checkpoints,
    shelf: &Shelf,
    now: &Checkpoint,
    other: &Checkpoint,
) -> bool {
    if now.content == other.content {
        return true;
    }
    let (Ok(present), Ok(past)) = (shelf.listing(now.id), shelf.listing(other.id)) else {
        return false;
    };
    let is_alike = |(path, ours): (&Vec<u8>, &Entry), theirs: &Entry| {
        let bytes = |entry| read(of, shelf, path_of(path), entry).ok();
        ours.is_same(theirs)
            || (ours.mode == theirs.mode && bytes(ours).is_some_and(|it| Some(it) == bytes(theirs)))
    };
    let staged = of.repositories.first().map(take::staged);
    let head = [&now.branch, &now.commit];
    take::content(&past, head, &staged.unwrap_or_default()) == other.content
        && present.keys().eq(past.keys())
        && (present.iter().zip(past.values())).all(|(ours, theirs)| is_alike(ours, theirs))
}

/// A checkpoint holds only the branch that is checked out, so another that is to move gets a ref.
fn save_other_branch(
    repository: &Repository,
    now: &Checkpoint,
    wanted: &Checkpoint,
) -> Result<Option<String>> {
    let Some(branch) = wanted
        .branch
        .as_ref()
        .filter(|_| wanted.branch != now.branch)
    else {
        return Ok(None);
    };
    let Some(tip) = repository
        .commit_of(branch)?
        .filter(|it| wanted.commit.as_ref() != Some(it))
    else {
        return Ok(None);
    };
    let name = format!("{PARKING}undone/{tip:.12}");
    repository.git().args(["update-ref", &name, &tip]).run()?;
    Ok(Some(format!(
        "{branch} is put back too, and what it held is at {name}"
    )))
}

/// With the folders that this leaves empty.
fn remove(top: &Confined, path: &Path) -> Result<()> {
    top.remove(path)?;
    // It stops at the first that holds something.
    let _ = path
        .ancestors()
        .skip(1)
        .try_for_each(|folder| top.remove(folder));
    Ok(())
}

fn read(of: &Checkpoints, shelf: &Shelf, path: &Path, entry: &Entry) -> Result<Vec<u8>> {
    let full = of.workspace.join(path);
    let holder = of
        .repositories
        .iter()
        .rfind(|it| full.starts_with(&it.worktree));
    match (&entry.content, holder) {
        (Content::Kept(digest), _) => Ok(shelf.kept(digest)?),
        (Content::Committed(id), Some(repository)) => blobs::content(repository, id),
        (Content::Committed(_), None) => Err(io::Error::other("its repository is gone").into()),
    }
}

fn put(of: &Checkpoints, shelf: &Shelf, top: &Confined, path: &Path, entry: &Entry) -> Result<()> {
    let bytes = read(of, shelf, path, entry)?;
    if top.folder(path).is_ok() {
        top.remove(path)?;
    }
    if entry.is_link() {
        return Ok(top.put_link(path, path_of(&bytes))?);
    }
    top.put(path, &bytes, entry.mode & 0o777)?;
    Ok(())
}

/// The lock on the index is taken first, so that a git at work is met before anything has changed.
fn restore_git(
    repository: &Repository,
    index: &[u8],
    now: &Checkpoint,
    wanted: &Checkpoint,
) -> Result<()> {
    let lock = repository.git_dir.join("index.lock");
    let mut draft = fs_err::File::create_new(&lock).map_err(|_| GitError::Layout {
        path: lock.clone(),
        why: "this lock keeps the index from being put back",
        remedy: "let that git command end, or delete the lock if none is running",
    })?;
    let mut restore = || -> Result<()> {
        draft.write_all(index)?;
        // Git then trusts none of its stat data, which are of files that are about to be replaced.
        draft
            .file()
            .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1))?;
        restore_head(repository, now, wanted)?;
        match index {
            [] => Ok(files::remove(&repository.git_dir.join("index"))?),
            _ => Ok(fs_err::rename(&lock, repository.git_dir.join("index"))?),
        }
    };
    let outcome = restore();
    if outcome.is_err() || index.is_empty() {
        files::remove(&lock)?;
    }
    outcome
}

fn restore_head(repository: &Repository, now: &Checkpoint, wanted: &Checkpoint) -> Result<()> {
    let git = |verb| repository.git().args([verb, "-m", "cofferdam: undo"]);
    let Some(branch) = &wanted.branch else {
        return git("update-ref")
            .args(["--no-deref", "HEAD"])
            .args(&wanted.commit)
            .run()
            .map(drop);
    };
    if now.branch.as_ref() != Some(branch) {
        let listed = repository
            .git()
            .args(["worktree", "list", "--porcelain"])
            .text()?;
        if listed
            .lines()
            .any(|line| line.strip_prefix("branch ") == Some(branch))
        {
            return Err(GitError::Layout {
                path: branch.into(),
                why: "another worktree has that checkpoint's branch checked out",
                remedy: "switch that worktree to another branch",
            });
        }
    }
    match &wanted.commit {
        Some(commit) => git("update-ref")
            .args(["--create-reflog", branch, commit])
            .run()?,
        None => git("update-ref").args(["-d", branch]).run()?,
    };
    git("symbolic-ref").args(["HEAD", branch]).run().map(drop)
}
