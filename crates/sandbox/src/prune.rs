//! Finds what is ours and of no more use.

use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_runtime::Engine;

use crate::container::STATE_LABEL;
use crate::plan::Kept;
use crate::state::{self, Record, SandboxFolder};
use crate::{Folders, Name, SandboxError, guest_binary, manage};

/// Another installed version may have put its guest there, and be about to start it.
const GUEST_AGE: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub enum Leftover {
    /// Its worktree is gone, or it was started with `--rm` and crashed.
    Sandbox(Name),
    /// No sandbox knows of it.
    Container(String),
    /// Another version's.
    Guest(PathBuf),
}

/// Only this user's: containers are told by the state folder in their label.
pub fn leftovers(folders: &Folders, engine: &Engine) -> Result<Vec<Leftover>, Failure> {
    let useless = |record: Record| record.kept == Kept::Nothing || !record.workspace.exists();
    let sandboxes = (SandboxFolder::all(folders).into_iter())
        .filter(|folder| {
            !folder.is_claimed() && folder.record().is_ok_and(|record| record.is_some_and(useless))
        })
        .map(|folder| Leftover::Sandbox(folder.name));
    let containers = (engine.labelled_containers(STATE_LABEL)?.into_iter())
        .filter(|(name, folder)| is_stray(folders, name, folder.as_ref()))
        .map(|(name, _)| Leftover::Container(name));
    Ok(sandboxes.chain(containers).chain(old_guests(folders).map(Leftover::Guest)).collect())
}

fn is_stray(folders: &Folders, container: &str, state: &Path) -> bool {
    let name = state
        .strip_prefix(state::sandboxes_folder(folders))
        .ok()
        .and_then(|name| name.to_str()?.parse().ok());
    name.map(|name| SandboxFolder::new(folders, &name)).is_some_and(|folder| {
        let known = |record: Record| record.container.as_deref() == Some(container);
        !folder.is_claimed() && folder.record().is_ok_and(|record| !record.is_some_and(known))
    })
}

fn old_guests(folders: &Folders) -> impl Iterator<Item = PathBuf> {
    let current = guest_binary::path(folders);
    let aged = |path: &PathBuf| {
        path.metadata()
            .and_then(|file| file.modified())
            .is_ok_and(|at| at.elapsed().unwrap_or_default() > GUEST_AGE)
    };
    (std::fs::read_dir(&folders.cache).into_iter().flatten().flatten())
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"guest-"))
        .map(|entry| entry.path())
        .filter(move |path| *path != current && aged(path))
}

impl Leftover {
    /// What it is, and its name.
    pub fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Sandbox(name) => ("sandbox", name.to_string()),
            Self::Container(name) => ("container", name.clone()),
            Self::Guest(path) => ("file", path.display().to_string()),
        }
    }

    pub fn remove(&self, folders: &Folders, engine: &Engine) -> Result<(), Failure> {
        match self {
            Self::Sandbox(name) => manage::remove(folders, name).map(drop),
            Self::Container(name) => Ok(engine.remove_container(name)?),
            Self::Guest(path) => Ok(fs_err::remove_file(path).map_err(SandboxError::from)?),
        }
    }
}
