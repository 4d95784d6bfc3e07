//! Opens a project, and holds what is remembered about it.

mod acting;
mod planning;
mod services;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cofferdam_broker::Source;
use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_store::{Folders, Keyed};
use cofferdam_trust::{Approval, GrantFile, Grants, Inputs, Request};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ProjectError;
use crate::build::LastImage;
use crate::compose::Compose;
use crate::config::{self, Configuration, Location};

/// Asks the user, if one is there, to grant all of these.
pub type Agrees<'a> = &'a dyn Fn(&[Request]) -> bool;

#[derive(Debug)]
pub struct Project {
    configuration: Configuration,
    folders: Folders,
    record: Record,
    grants: Grants,
    approval: Approval,
    /// Of the files that a command line has named.
    named: Approval,
    /// Build inputs that a sandbox may have changed, and that the user has not agreed to.
    held: BTreeSet<PathBuf>,
    compose: Option<Compose>,
    /// What reading the Compose files asked for.
    compose_requests: Vec<Request>,
    /// Why they cannot be used as they are.
    compose_fault: Option<Failure>,
}

/// What is remembered about a configuration between runs.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Record {
    last: Option<LastImage>,
    /// The label's entries that came from the command line's base and Features, in the last run.
    other_entries: Vec<Value>,
    /// The notices that have been shown, so that a warm start is quiet.
    told: Vec<String>,
    /// The package sources of its image that were not the user's too, in the last run.
    #[serde(default)]
    sources: Vec<Source>,
    /// The URLs of those, and of its files' sources, that the user has been told of.
    #[serde(default)]
    told_sources: Vec<String>,
}

impl Project {
    /// The project to build. If a sandbox changed it, it has the configuration of its last image.
    pub fn open(
        workspace: &Workspace,
        folders: &Folders,
        chosen: Option<&Path>,
    ) -> Result<Self, Failure> {
        let Some(location) = Location::find(workspace, chosen)? else {
            return Self::none(workspace, folders);
        };
        let mut project = Self::at(location, folders)?;
        project.recall()?;
        let file = &project.location().file;
        let bytes = config::read(file).map_err(ProjectError::from)?;
        // The configuration always counts, also before the first build.
        let inputs = Inputs::of([file], project.approval.known()).map_err(ProjectError::from)?;
        let suspects = project.approval.suspects(&inputs)?;
        if suspects.is_empty() {
            // A fault of the file itself is the one to report.
            let is_stamped = inputs.require_bytes(file, &bytes);
            project.configure(Some(bytes))?;
            is_stamped?;
        } else {
            project.hold(suspects)?;
        }
        Ok(project)
    }

    /// The project as it is now, for the user to look at.
    pub fn inspect(
        workspace: &Workspace,
        folders: &Folders,
        chosen: Option<&Path>,
    ) -> Result<Self, Failure> {
        let found = Location::find(workspace, chosen)?;
        let mut project = Self::at(
            found.clone().unwrap_or_else(|| Location::bare(workspace)),
            folders,
        )?;
        project.recall()?;
        project.named = Approval::open(folders, &workspace.root, None)?;
        if let Some(location) = found {
            project.configure(Some(
                config::read(&location.file).map_err(ProjectError::from)?,
            ))?;
        }
        Ok(project)
    }

    /// A project without a configuration. Nothing is read, but its image's label is still judged.
    pub fn none(workspace: &Workspace, folders: &Folders) -> Result<Self, Failure> {
        Self::at(Location::bare(workspace), folders)
    }

    pub fn is_configured(&self) -> bool {
        self.configuration.is_present()
    }

    fn at(location: Location, folders: &Folders) -> Result<Self, Failure> {
        Ok(Self {
            approval: Approval::unread(folders, &location.root, Some(&location.file)),
            named: Approval::unread(folders, &location.root, None),
            configuration: Configuration::parse(location, None)?,
            folders: folders.clone(),
            record: Record::default(),
            grants: Grants::default(),
            held: BTreeSet::new(),
            compose: None,
            compose_requests: Vec::new(),
            compose_fault: None,
        })
    }

    fn recall(&mut self) -> Result<(), ProjectError> {
        self.approval = Approval::open(
            &self.folders,
            &self.location().root,
            Some(&self.location().file),
        )?;
        self.record = self.record_file().load()?;
        self.grants = self.grant_file().load()?;
        Ok(())
    }

    fn configure(&mut self, bytes: Option<Vec<u8>>) -> Result<(), Failure> {
        self.configuration = Configuration::parse(self.location().clone(), bytes)?;
        Ok(())
    }

    /// Sets the present configuration aside for that of the last image.
    fn hold(&mut self, suspects: BTreeSet<PathBuf>) -> Result<(), Failure> {
        self.held = suspects;
        self.configure(
            self.record
                .last
                .as_ref()
                .map(|last| last.config.clone().into_bytes()),
        )
    }

    fn location(&self) -> &Location {
        &self.configuration.location
    }

    fn record_file(&self) -> Keyed<Record> {
        Keyed::new(&self.folders.state.join("projects"), &self.location().file)
    }

    fn grant_file(&self) -> GrantFile {
        GrantFile::of(&self.folders, self.location().repository())
    }
}

/// Whether a file is missing, which an `initializeCommand` may be what writes.
fn may_come_later(failure: &Failure) -> bool {
    failure.code == "project_io"
}
