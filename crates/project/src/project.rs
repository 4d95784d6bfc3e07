//! A project, and what is remembered about it between runs.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cofferdam_devcontainer::config::{Config, Document, Mount, Variables};
use cofferdam_diagnostic::Failure;
use cofferdam_sandbox::{Exposure, Folders, Workspace};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::inputs::{Inputs, changed_by_sandbox};
use crate::location::{self, Location};
use crate::stored::Stored;
use crate::trust::{Grants, Judge};
use crate::{Privilege, ProjectError};

#[derive(Debug)]
pub struct Project {
    pub(crate) location: Location,
    pub(crate) folders: Folders,
    /// Empty where there is no file, or none that may be used.
    pub(crate) config: Config,
    pub(crate) is_configured: bool,
    pub(crate) variables: Variables,
    pub(crate) record: Record,
    pub(crate) grants: Grants,
    /// Build inputs that a sandbox may have changed, and that the user has not agreed to.
    pub(crate) held: BTreeSet<PathBuf>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) approved: Inputs,
    /// Once found, a change stays suspect even if the file is written again on the host.
    pub(crate) suspect: BTreeSet<PathBuf>,
    pub(crate) last: Option<LastImage>,
    /// The label's entries that came from the command line's base and Features, in the last run.
    pub(crate) other_entries: Vec<Value>,
    /// The notices that have been shown, so that a warm start is quiet.
    pub(crate) told: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LastImage {
    pub(crate) id: String,
    /// A hash of the project's own inputs.
    pub(crate) key: String,
    /// The images that it was built from, by name and ID.
    pub(crate) parents: Vec<(String, String)>,
    pub(crate) config: String,
    pub(crate) base_name: String,
    pub(crate) base_entries: Vec<Value>,
    pub(crate) entry_count: usize,
}

impl Project {
    /// The project to build. If a sandbox changed it, it has the configuration of its last image.
    pub fn open(workspace: &Workspace, folders: &Folders, chosen: Option<&Path>) -> Result<Self, Failure> {
        let (mut project, found) = Self::locate(workspace, folders, chosen)?;
        if found {
            let bytes = location::read(&project.location.file).map_err(ProjectError::from)?;
            project.hold(project.suspects(&Inputs::default())?)?;
            if project.held.is_empty() {
                project.configure(&bytes)?;
            }
        }
        Ok(project)
    }

    /// The project as it is now, for the user to look at.
    pub fn inspect(workspace: &Workspace, folders: &Folders, chosen: Option<&Path>) -> Result<Self, Failure> {
        let (mut project, found) = Self::locate(workspace, folders, chosen)?;
        if found {
            project.configure(&location::read(&project.location.file).map_err(ProjectError::from)?)?;
        } else {
            project.recall()?;
        }
        Ok(project)
    }

    /// A project without a configuration. Its image's label is still judged.
    pub fn none(workspace: &Workspace, folders: &Folders) -> Result<Self, Failure> {
        Self::at(Location::bare(workspace), folders)
    }

    /// Without a configuration, nothing is read.
    fn locate(
        workspace: &Workspace,
        folders: &Folders,
        chosen: Option<&Path>,
    ) -> Result<(Self, bool), Failure> {
        let Some(location) = Location::find(workspace, chosen)? else {
            return Ok((Self::none(workspace, folders)?, false));
        };
        let mut project = Self::at(location, folders)?;
        project.recall()?;
        Ok((project, true))
    }

    fn at(location: Location, folders: &Folders) -> Result<Self, Failure> {
        Ok(Self {
            config: Config::parse(Document::parse(location.file.clone(), b"{}")?)?,
            is_configured: false,
            variables: Variables::new(&location.file, &location.folder, &location.folder.to_string_lossy()),
            location,
            folders: folders.clone(),
            record: Record::default(),
            grants: Grants::new(),
            held: BTreeSet::new(),
        })
    }

    pub(crate) fn recall(&mut self) -> Result<(), ProjectError> {
        (self.record, self.grants) = (self.record_file().load()?, self.grants_file().load()?);
        Ok(())
    }

    fn configure(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let Location { file, folder, root, .. } = &self.location;
        let config = Config::parse(Document::parse(file.clone(), bytes)?)?;
        let mount = config
            .workspace_mount
            .as_ref()
            .filter(|mount| !mount.is_empty())
            .map(|mount| mount.parse::<Mount>());
        mount.transpose().map_err(|why| config.document.error(&["workspaceMount"], why))?;
        let usual = Path::new("/workspaces")
            .join(folder.strip_prefix(root.parent().unwrap_or(root)).unwrap_or(folder));
        let inside = config.workspace_folder.clone().unwrap_or_else(|| usual.display().to_string());
        (self.variables, self.config, self.is_configured) =
            (Variables::new(file, folder, &inside), config, true);
        Ok(())
    }

    /// Sets the present configuration aside if any input is suspect.
    pub(crate) fn hold(&mut self, suspects: BTreeSet<PathBuf>) -> Result<(), Failure> {
        if suspects.is_empty() {
            return Ok(());
        }
        let last = self.record.last.as_ref().map(|last| last.config.clone());
        self.configure(last.as_deref().unwrap_or("{}").as_bytes())?;
        (self.is_configured, self.held) = (last.is_some(), suspects);
        Ok(())
    }

    /// Of the configuration, the approved inputs and `more`: those that a sandbox may have changed since.
    pub(crate) fn suspects(&self, more: &Inputs) -> Result<BTreeSet<PathBuf>, ProjectError> {
        let Record { approved, suspect, .. } = &self.record;
        let mut now = approved.restamped()?;
        now.add(&self.location.file, approved)?;
        now.extend(more);
        let mut changed = now.changes_since(approved);
        if !changed.is_empty() {
            let exposure = Exposure::load(&self.folders)?;
            changed.retain(|path| {
                suspect.contains(path) || changed_by_sandbox(path, &self.location.root, &exposure)
            });
        }
        Ok(changed)
    }

    /// Remembers which inputs are suspect. Called after a run too, before the host can write over the evidence.
    pub fn note_changes(&mut self) -> Result<(), ProjectError> {
        if !self.is_configured && self.held.is_empty() {
            return Ok(());
        }
        self.record = self.record_file().load()?;
        let found: BTreeSet<_> = self.suspects(&Inputs::default())?.union(&self.held).cloned().collect();
        if found.is_subset(&self.record.suspect) {
            return Ok(());
        }
        self.record_file().update(|record| record.suspect.extend(found))
    }

    pub(crate) fn approve(&self, inputs: &Inputs) -> Result<(), ProjectError> {
        let mut approved = self.record.approved.still_present();
        approved.extend(inputs);
        if approved == self.record.approved && self.record.suspect.is_empty() {
            return Ok(());
        }
        self.record_file().update(|record| (record.approved, record.suspect) = (approved, BTreeSet::new()))
    }

    /// The commands of `initializeCommand`, if it is granted as the configuration's folder now is.
    pub(crate) fn judge_initialize(&self, judge: &mut Judge<'_>) -> Result<Vec<Vec<String>>, ProjectError> {
        let Some(command) = self.config.initialize.as_ref().filter(|command| !command.commands().is_empty())
        else {
            return Ok(Vec::new());
        };
        let Location { file, root, .. } = &self.location;
        let mut files = Inputs::default();
        let mut folders = file.ancestors().take_while(|folder| folder != root);
        let own_folder = folders.find(|folder| folder.ends_with(".devcontainer"));
        let beside =
            file.parent().filter(|folder| *folder != self.location.folder && !root.starts_with(folder));
        files.add_tree(own_folder.or(beside).unwrap_or(file), &self.record.approved)?;
        let what = format!("initializeCommand {}", serde_json::json!(command));
        let granted = judge.ask_while(Privilege::HostCommand, &what, &self.origin(), &files.digest(root));
        Ok(if granted { command.commands() } else { Vec::new() })
    }

    /// Runs a granted `initializeCommand` on the host.
    pub(crate) fn initialize(&self) -> Result<(), ProjectError> {
        let start = |argv: &Vec<String>| {
            let mut words =
                argv.iter().map(|word| self.variables.expand_with(word, &|name| std::env::var(name).ok()));
            let mut command = Command::new(words.next().unwrap_or_default());
            command.args(words).current_dir(&self.location.folder).stdin(Stdio::null());
            command.stdout(io::stderr().as_fd().try_clone_to_owned()?).spawn()
        };
        let running: Vec<_> =
            self.judge_initialize(&mut Judge::new(&self.grants))?.iter().map(start).collect();
        let failures =
            running.into_iter().filter_map(|child| match child.and_then(|mut child| child.wait()) {
                Ok(status) => (!status.success()).then(|| status.to_string()),
                Err(error) => Some(error.to_string()),
            });
        let failures: Vec<_> = failures.collect();
        if failures.is_empty() { Ok(()) } else { Err(ProjectError::Initialize(failures.join(", "))) }
    }

    pub fn is_configured(&self) -> bool {
        self.is_configured
    }

    /// The configuration, as the user knows it.
    pub(crate) fn origin(&self) -> String {
        self.location.short(&self.location.file).display().to_string()
    }

    pub(crate) fn record_file(&self) -> Stored<Record> {
        Stored::new(&self.folders.state, "projects", &self.location.file)
    }

    pub(crate) fn grants_file(&self) -> Stored<Grants> {
        Stored::new(&self.folders.state, "grants", &self.location.repository)
    }
}
