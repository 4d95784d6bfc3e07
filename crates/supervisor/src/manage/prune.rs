//! Finds what is ours and of no more use.

use std::path::{Path, PathBuf};

use cofferdam_diagnostic::Failure;
use cofferdam_runtime::{Runtime, guest};
use cofferdam_spec::Name;
use cofferdam_spec::service::volumes_of_user;
use cofferdam_store::StoreError;

use super::Sandboxes;
use crate::state::{History, Kept, Record, SandboxFolder};

#[derive(Debug)]
pub enum Leftover {
    /// Its worktree was removed, or it was started with `--rm` and crashed.
    Sandbox(Name),
    /// No sandbox knows of it.
    Container(String),
    /// Its sandbox is gone.
    Volume(String),
    /// Another version's.
    Guest(PathBuf),
    /// Checkpoints or packs that no run has used for two weeks.
    Folder(PathBuf),
}

impl Leftover {
    /// Only this user's: containers are told by their sandboxes' state folders.
    pub fn find(sandboxes: &Sandboxes, runtime: &dyn Runtime) -> Result<Vec<Self>, Failure> {
        let ended = (SandboxFolder::all(&sandboxes.folders).into_iter())
            .filter(|it| {
                let useless =
                    |record: Record| record.kept == Kept::Nothing || was_removed(it, &record);
                !it.is_claimed() && it.record().is_ok_and(|record| record.is_some_and(useless))
            })
            .map(|folder| Self::Sandbox(folder.name));
        let containers = (runtime.list()?.into_iter())
            .filter(|(name, state)| is_stray(sandboxes, name, state))
            .map(|(name, _)| Self::Container(name));
        let ours = volumes_of_user(&sandboxes.folders);
        let is_orphan = |volume: &String| {
            let owner = volume[ours.len()..]
                .split_once("..")
                .and_then(|it| it.0.parse().ok());
            owner.is_some_and(|name| !sandboxes.exists(&name))
        };
        let volumes = runtime
            .volumes(&ours)?
            .into_iter()
            .filter(is_orphan)
            .map(Self::Volume);
        let guests = guest::unused(&sandboxes.folders)
            .into_iter()
            .map(Self::Guest);
        let folders = cofferdam_git::unused(&sandboxes.folders.state)
            .into_iter()
            .map(Self::Folder);
        Ok(ended
            .chain(containers)
            .chain(volumes)
            .chain(guests)
            .chain(folders)
            .collect())
    }

    /// What it is, and its name.
    pub fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Sandbox(name) => ("sandbox", name.to_string()),
            Self::Container(name) => ("container", name.clone()),
            Self::Volume(name) => ("volume", name.clone()),
            Self::Guest(path) | Self::Folder(path) => ("file", path.display().to_string()),
        }
    }

    pub fn remove(&self, sandboxes: &Sandboxes, runtime: &dyn Runtime) -> Result<(), Failure> {
        match self {
            Self::Sandbox(name) => sandboxes.remove(name).map(drop),
            Self::Container(name) => Ok(runtime.remove(name)?),
            Self::Volume(name) => Ok(runtime.remove_volume(name)?),
            Self::Guest(path) | Self::Folder(path) => {
                Ok(cofferdam_store::files::remove(path).map_err(StoreError::from)?)
            }
        }
    }
}

/// A folder that is missing may have moved, or be on a disk that is away. Only a repository that
/// is there, and has forgotten the worktree, shows that it is gone for good.
fn was_removed(folder: &SandboxFolder, record: &Record) -> bool {
    let history = History::read(folder).ok();
    let git_dir = history.and_then(|history| history.start()?.1.git_dir.clone());
    let is_forgotten = |git_dir: PathBuf| {
        let mut above = git_dir.ancestors().skip(1);
        let is_linked = above.next().is_some_and(|it| it.ends_with("worktrees"));
        is_linked && !git_dir.exists() && above.next().is_some_and(|it| it.join("HEAD").exists())
    };
    !record.workspace.exists() && git_dir.is_some_and(is_forgotten)
}

fn is_stray(sandboxes: &Sandboxes, container: &str, state: &Path) -> bool {
    let name = state
        .strip_prefix(sandboxes.folders.sandboxes())
        .ok()
        .and_then(|it| it.to_str()?.parse().ok());
    name.map(|name| sandboxes.folder(&name))
        .is_some_and(|folder| {
            let known = |record: Record| record.containers().any(|it| it == container);
            !folder.is_claimed()
                && folder
                    .record()
                    .is_ok_and(|record| !record.is_some_and(known))
        })
}
