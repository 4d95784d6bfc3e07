//! A project, and what is remembered about it between runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cofferdam_devcontainer::config::{Config, Document, Variables};
use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_store::Folders;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ProjectError;
use crate::approval::Approval;
use crate::image::LastImage;
use crate::inputs::Inputs;
use crate::location::{self, Location};
use crate::stored::Stored;
use crate::trust::{Grants, Judge};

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
    pub(crate) approval: Approval,
    pub(crate) last: Option<LastImage>,
    /// The label's entries that came from the command line's base and Features, in the last run.
    pub(crate) other_entries: Vec<Value>,
    /// The notices that have been shown, so that a warm start is quiet.
    pub(crate) told: Vec<String>,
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

    pub fn is_configured(&self) -> bool {
        self.is_configured
    }

    pub(crate) fn new_judge(&self) -> Judge<'_> {
        Judge::new(&self.grants, self.config.workspace_folder.as_deref())
    }

    /// The configuration, as the user knows it.
    pub(crate) fn origin(&self) -> String {
        self.location.short(&self.location.file).display().to_string()
    }

    pub(crate) fn record_file(&self) -> Stored<Record> {
        Stored::new(&self.folders.state, "projects", &self.location.file)
    }

    pub(crate) fn grants_file(&self) -> Stored<Grants> {
        Stored::new(
            &self.folders.state,
            "grants",
            self.location.git_dir.as_ref().unwrap_or(&self.location.root),
        )
    }
}
