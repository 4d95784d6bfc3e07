//! On whose behalf a use case runs.

use std::path::Path;
use std::sync::Arc;

use cofferdam_diagnostic::Failure;
use cofferdam_image::{Concern, Event};
use cofferdam_runtime::{EngineError, Runtime};
use cofferdam_store::Folders;

use crate::config::Config;

/// Is told what goes on. No use case prints.
pub trait Observer: Sync {
    fn notice(&self, text: &str);

    /// Something that a Feature asks for, and a build cannot give.
    fn concern(&self, concern: &Concern) {
        self.notice(&concern.to_string());
    }

    /// Asks the user, if one is there to answer.
    fn agrees(&self, _question: &str) -> bool {
        false
    }

    fn build_event(&self, _: &Event) {}

    fn build_ended(&self, _succeeded: bool) {}

    /// What a step before the command has printed.
    fn step_output(&self, _: &[u8]) {}
}

pub struct User<'a> {
    pub folders: Folders,
    pub config: Config,
    /// The runtime's name. Without one, the first that answers is taken.
    pub engine: Option<&'a str>,
    pub observer: &'a dyn Observer,
}

impl<'a> User<'a> {
    /// The one that this process runs as.
    pub fn current(engine: Option<&'a str>, observer: &'a dyn Observer) -> Result<Self, Failure> {
        let folders = Folders::of_user()?;
        Ok(Self {
            config: Config::load(&folders.config)?,
            folders,
            engine,
            observer,
        })
    }

    /// With the settings of the project whose main checkout that is.
    pub fn within(&self, project: &Path) -> Self {
        Self {
            config: self.config.within(project, &self.folders),
            folders: self.folders.clone(),
            ..*self
        }
    }

    pub fn uses_cluster(&self) -> bool {
        cofferdam_runtime::names_cluster(self.engine.or(self.config.engine()))
    }

    pub fn runtime(&self) -> Result<Arc<dyn Runtime>, EngineError> {
        cofferdam_runtime::find(self.engine.or(self.config.engine()))
    }
}
