//! Finds and reads a project's configuration.

mod choices;
mod init;
mod location;
mod text;
pub(crate) mod transport;

use std::path::Path;

use cofferdam_devcontainer::config::{Base, Build, Config, Document, Variables};
use cofferdam_diagnostic::Failure;
use cofferdam_trust::{Grants, Judge};

pub use self::choices::{Choices, ComposeChoices, Locking};
pub use self::init::Init;
pub(crate) use self::location::Location;
pub(crate) use self::text::{Text, read};

/// A configuration in its place.
#[derive(Debug)]
pub(crate) struct Configuration {
    pub(crate) location: Location,
    pub(crate) config: Config,
    pub(crate) variables: Variables,
    /// As they were read. `None` where there is no file, or none that may be used.
    pub(crate) bytes: Option<Vec<u8>>,
}

impl Configuration {
    pub(crate) fn parse(location: Location, bytes: Option<Vec<u8>>) -> Result<Self, Failure> {
        let Location {
            file, folder, root, ..
        } = &location;
        let config = Config::parse(Document::parse(
            file.clone(),
            bytes.as_deref().unwrap_or(b"{}"),
        )?)?;
        let within = folder
            .strip_prefix(root.parent().unwrap_or(root))
            .unwrap_or(folder);
        let usual = if bytes.is_some() {
            &Path::new("/workspaces").join(within)
        } else {
            folder
        };
        let inside = config
            .workspace_folder
            .clone()
            .unwrap_or_else(|| usual.display().to_string());
        let variables = Variables::new(file, folder, &inside);
        if let (Some(_), Err(why)) = (&config.workspace_folder, variables.check_folder()) {
            return Err(config.document.error(&["workspaceFolder"], why).into());
        }
        Ok(Self {
            variables,
            config,
            location,
            bytes,
        })
    }

    pub(crate) fn is_present(&self) -> bool {
        self.bytes.is_some()
    }

    /// Its name, as the user knows it.
    pub(crate) fn origin(&self) -> String {
        self.location
            .short(&self.location.file)
            .display()
            .to_string()
    }

    pub(crate) fn judge<'a>(&'a self, grants: &'a Grants) -> Judge<'a> {
        Judge::new(grants, self.config.workspace_folder.as_deref())
    }

    /// Its `build`, unless the user has named another base.
    pub(crate) fn build(&self, choices: &Choices) -> Option<&Build> {
        match (&self.config.base, &choices.base) {
            (Base::Dockerfile(build), None) => Some(build),
            _ => None,
        }
    }
}
