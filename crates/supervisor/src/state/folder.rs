//! A sandbox's folder, its record, and the lock on both.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cofferdam_runtime::Endpoint;
use cofferdam_spec::Name;
use cofferdam_store::{Folders, Lock, StoreError, files, versioned};
use serde::{Deserialize, Serialize};

/// How many removed sandboxes keep their log and their events.
const MAX_REMAINS: usize = 50;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) workspace: PathBuf,
    pub(crate) kept: Kept,
    #[serde(flatten)]
    pub(crate) endpoint: Endpoint,
    pub(crate) container: Option<String>,
    /// The containers of its services, by their names.
    #[serde(default)]
    pub(crate) services: BTreeMap<String, String>,
    /// Whether a run has given it volumes of its own.
    #[serde(default)]
    pub(crate) has_volumes: bool,
    /// Digests of what the container was made from.
    #[serde(default)]
    pub(crate) parts: BTreeMap<String, String>,
    /// If this is set and nobody holds the lock, the supervisor died.
    pub(crate) running: bool,
}

impl Record {
    pub(crate) fn containers(&self) -> impl Iterator<Item = &String> {
        self.container.iter().chain(self.services.values())
    }
}

/// What is left when the last command has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kept {
    All,
    Home,
    Nothing,
}

#[derive(Debug, Clone)]
pub(crate) struct SandboxFolder {
    pub(crate) name: Name,
    path: PathBuf,
    remains: PathBuf,
}

/// The right to change a sandbox's folder and container.
pub(crate) struct Claim {
    pub(crate) folder: SandboxFolder,
    _lock: Lock,
}

fn all_remains(folders: &Folders) -> PathBuf {
    folders.state.join("removed")
}

impl SandboxFolder {
    pub(crate) fn new(folders: &Folders, name: &Name) -> Self {
        let [path, remains] =
            [folders.sandboxes(), all_remains(folders)].map(|top| top.join(name.as_str()));
        Self {
            name: name.clone(),
            path,
            remains,
        }
    }

    pub(crate) fn all(folders: &Folders) -> Vec<Self> {
        Self::named_in(folders, &folders.sandboxes())
    }

    /// Those that were removed, and left [`Self::remains`].
    pub(crate) fn removed(folders: &Folders) -> Vec<Self> {
        Self::named_in(folders, &all_remains(folders))
    }

    fn named_in(folders: &Folders, top: &Path) -> Vec<Self> {
        let mut names: Vec<Name> = files::children(top)
            .filter_map(|path| path.file_name()?.to_str()?.parse().ok())
            .collect();
        names.sort();
        names.iter().map(|name| Self::new(folders, name)).collect()
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Holds the log and the events of a sandbox that was removed with something left to tell.
    pub(crate) fn remains(&self) -> Self {
        Self {
            path: self.remains.clone(),
            ..self.clone()
        }
    }

    /// Holds the agent's login, with placeholders for its tokens.
    pub(crate) fn login(&self) -> PathBuf {
        self.path().join("login")
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.path.join("home")
    }

    pub(crate) fn git(&self) -> PathBuf {
        self.path.join("git")
    }

    /// Holds what is known of a workspace that is copied.
    pub(crate) fn copy(&self) -> PathBuf {
        self.path.join("copy")
    }

    pub(crate) fn events(&self) -> PathBuf {
        self.path.join("events.jsonl")
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.path.join("supervisor.log")
    }

    /// The output of a detached command: the earlier part, and the latest.
    pub(crate) fn console_logs(&self) -> [PathBuf; 2] {
        ["console.1.log", "console.log"].map(|name| self.path.join(name))
    }

    pub(crate) fn service_logs(&self, service: &str) -> [PathBuf; 2] {
        let folder = self.path.join("services").join(service);
        ["output.1.log", "output.log"].map(|name| folder.join(name))
    }

    /// It is there once an agent has taken a prompt, and so has a conversation to continue.
    pub(crate) fn prompted(&self) -> PathBuf {
        self.path.join("prompted")
    }

    /// `None` if someone else holds it. The folder is made if need be.
    pub(crate) fn claim(&self) -> Result<Option<Claim>, StoreError> {
        Ok(Lock::try_take_folder(&self.path)?.map(|lock| Claim {
            folder: self.clone(),
            _lock: lock,
        }))
    }

    /// Whether a supervisor, or a verb such as `rm`, holds it now.
    pub(crate) fn is_claimed(&self) -> bool {
        Lock::is_held(&self.path)
    }

    /// `None` if it is missing or damaged.
    pub(crate) fn record(&self) -> Result<Option<Record>, StoreError> {
        versioned::load_if_whole(&self.path.join("sandbox.json"))
    }
}

impl Claim {
    pub(crate) fn save(&self, record: &Record) -> Result<(), StoreError> {
        versioned::save(&self.folder.path.join("sandbox.json"), record)
    }

    /// Moves the log and the events out of the way of [`Self::delete`].
    pub(crate) fn leave_remains(&self) -> Result<(), StoreError> {
        let (folder, remains) = (&self.folder, self.folder.remains());
        fs_err::create_dir_all(&remains.path)?;
        for (from, to) in [
            (folder.log(), remains.log()),
            (folder.events(), remains.events()),
        ] {
            files::optional(fs_err::rename(from, to))?;
        }
        let mut all: Vec<PathBuf> = files::children(&remains.path.with_file_name("")).collect();
        all.sort_by_cached_key(|path| path.metadata().and_then(|it| it.modified()).ok());
        for oldest in all.iter().rev().skip(MAX_REMAINS) {
            files::remove(oldest)?;
        }
        Ok(())
    }

    /// Nothing may be running in the sandbox.
    pub(crate) fn delete(&self) -> Result<(), StoreError> {
        // If this is cut short, what is left of git must not look like damaged work.
        let leaving = self.folder.path.join("git-deleted");
        files::remove(&leaving)?;
        files::optional(fs_err::rename(self.folder.git(), leaving))?;
        Ok(files::remove(&self.folder.path)?)
    }
}
