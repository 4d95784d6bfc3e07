//! What a project does about its Compose files and its private engine.

use cofferdam_diagnostic::Failure;
use cofferdam_image::Composer;
use cofferdam_trust::Request;

use super::{Agrees, Project};
use crate::ProjectError;
use crate::compose::{self, Asked, Compose};
use crate::config::{Choices, ComposeChoices};
use crate::environment::{Environment, ImageFacts, engine};

impl Project {
    /// It comes before all else that takes these choices. A fault of the files is told only when
    /// they are needed, since an `initializeCommand` may write them.
    pub fn read_compose(&mut self, choices: &Choices) -> Result<(), Failure> {
        self.take_compose(choices, |asked, requests| asked.approved(requests))
    }

    /// The same for [`Self::survey`], which shows them as they are now.
    pub fn inspect_compose(&mut self, choices: &Choices) -> Result<(), Failure> {
        self.take_compose(choices, |asked, requests| asked.present(requests))
    }

    /// What the last run here named on its command line.
    pub fn last_compose(&self) -> Result<ComposeChoices, ProjectError> {
        compose::last_chosen(&self.folders, self.location())
    }

    /// Whether a configuration or Compose files say what the sandbox gets.
    pub fn has_description(&self) -> bool {
        self.is_configured() || self.compose.is_some()
    }

    /// Whether any would run beside the sandbox.
    pub fn has_services(&self) -> bool {
        self.compose
            .as_ref()
            .is_some_and(|it| !it.others.is_empty())
    }

    pub(super) fn require_compose(&self) -> Result<(), Failure> {
        self.compose_fault.clone().map_or(Ok(()), Err)
    }

    fn take_compose(
        &mut self,
        choices: &Choices,
        read: impl FnOnce(&Asked<'_>, &mut Vec<Request>) -> Result<Compose, Failure>,
    ) -> Result<(), Failure> {
        (self.compose, self.compose_fault) = (None, None);
        if self.asked(choices).files().is_empty() {
            return Ok(());
        }
        if !self.is_configured() {
            self.recall()?;
        }
        let mut requests = Vec::new();
        match read(&self.asked(choices), &mut requests) {
            Ok(compose) => {
                if let Some(base) = compose.base() {
                    self.configuration.config.base = base;
                }
                self.compose = Some(compose);
            }
            Err(failure) => self.compose_fault = Some(failure),
        }
        self.compose_requests = requests;
        Ok(())
    }

    fn asked<'a>(&'a self, choices: &'a Choices) -> Asked<'a> {
        Asked {
            configuration: &self.configuration,
            choices,
            folders: &self.folders,
            grants: &self.grants,
        }
    }

    /// Finds, pulls or builds the services' images. [`Self::build`] does so too.
    pub fn find_services(
        &mut self,
        choices: &Choices,
        builder: &Composer<'_>,
        agrees: Agrees<'_>,
    ) -> Result<(), Failure> {
        if !self.asked(choices).files().is_empty() {
            compose::remember_chosen(&self.folders, self.location(), &choices.compose)?;
        }
        self.require_compose()?;
        let Some(mut compose) = self.compose.take() else {
            return Ok(());
        };
        let may_build = |compose: &Compose| match choices.is_offline {
            true => Ok(()),
            false => self.permit_build(choices, agrees, |judge| compose.ask_to_build(judge)),
        };
        let found = compose.find_images(&self.asked(choices), builder, &may_build);
        self.compose = Some(compose);
        found
    }

    /// What a sandbox gets whose image is run as it is.
    pub fn services_alone(&self, choices: &Choices) -> Result<Environment, Failure> {
        self.require_compose()?;
        Ok(self.environment_on(choices, &[], &ImageFacts::default())?)
    }

    /// The same for a run, which names what is unsupported only once.
    pub fn start_services_alone(&self, choices: &Choices) -> Result<Environment, Failure> {
        self.untold(
            self.services_alone(choices)?,
            self.record.other_entries.clone(),
        )
    }

    /// Whether it has been granted a private engine, and its own image brings none.
    pub fn lacks_engine(&self, choices: &Choices) -> bool {
        engine::ask(&mut self.judge(), "")
            && self
                .preview_environment(choices)
                .is_ok_and(|it| it.lacks_engine)
    }
}
