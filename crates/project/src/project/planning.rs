//! What a project would do. Nothing is run, downloaded or written.

use std::collections::BTreeSet;
use std::path::PathBuf;

use cofferdam_diagnostic::Failure;
use cofferdam_image::Recipe;
use cofferdam_trust::{Inputs, Judge, Privilege, Request};
use serde_json::Value;

use super::{Project, may_come_later};
use crate::build::{self, Gatherer, HostCommand, LastImage, Outline, Sources};
use crate::config::{Choices, Configuration};
use crate::dockerfile::Dockerfile;
use crate::environment::{self, Environment, ImageFacts};
use crate::{ProjectError, Survey, packages};

impl Project {
    /// Fails if inputs were changed in a sandbox.
    pub fn require_approval(&self) -> Result<(), ProjectError> {
        if self.all_held().is_empty() {
            Ok(())
        } else {
            Err(self.unapproved())
        }
    }

    pub fn outline(&self, choices: &Choices, top: &Recipe) -> Result<Outline, Failure> {
        self.require_compose()?;
        if !self.is_configured() {
            return Ok(Outline {
                recipe: top.clone(),
                missing: Vec::new(),
                copied: None,
            });
        }
        Outline::new(&self.configuration, self.sources(choices)?, choices, top)
    }

    /// Needs no engine.
    pub fn survey(&self, choices: &Choices) -> Result<Survey, Failure> {
        let Configuration {
            location,
            config,
            variables,
            ..
        } = &self.configuration;
        let mut survey = Survey {
            warnings: self.build_warnings(choices),
            ..Survey::default()
        };
        let (mut judge, mut labels, known) = (self.judge(), Vec::new(), self.approval.known());
        survey.named_inputs = Inputs::of(self.named.held(), known).map_err(ProjectError::from)?;
        let mut suspects = self.named.suspects(&survey.named_inputs)?;
        HostCommand::judge(&self.configuration, known, &mut judge)?;
        if self.is_configured() {
            match self.gatherer(choices).gather(&mut judge) {
                Ok(sources) => {
                    sources.may_build(&mut judge, &self.configuration.origin());
                    labels = self.labels(&sources);
                    let last = self.last_on(&sources.base_name);
                    survey.add_sources(sources, last, variables);
                }
                Err(failure) if may_come_later(&failure) => survey.unresolved.push(failure.message),
                Err(failure) => return Err(failure),
            }
            let earlier = Inputs::of(self.approval.used().chain([&location.file]), known);
            survey.inputs.extend(&earlier.map_err(ProjectError::from)?);
            suspects.extend(self.approval.suspects(&survey.inputs)?);
            survey.file = Some(location.file.clone());
            survey.configuration = variables.expand_json(config.document.value());
        }
        labels.extend(self.record.other_entries.iter().cloned());
        let image = ImageFacts::default();
        judge.repeat(&self.compose_requests);
        survey
            .unresolved
            .extend(self.compose_fault.iter().map(|it| it.message.clone()));
        if let Some(compose) = &self.compose {
            compose.ask_to_build(&mut judge);
            suspects.extend(compose.held.clone());
        }
        self.may_run(choices, &mut judge);
        survey.add_environment(environment::decide(
            &self.configuration,
            self.compose.as_ref().map(|it| (it, choices)),
            &labels,
            &image,
            &mut judge,
            &|_| None,
        ));
        packages::judge(
            packages::named(&location.root, &self.record.sources),
            &mut judge,
        );
        survey.workspace_folder = variables.container_folder().to_owned();
        survey.requests = judge.requests;
        survey.changed_in_sandbox = location.all_short(&suspects);
        Ok(survey)
    }

    /// What a sandbox would get, as far as that is known with nothing built.
    pub fn preview_environment(&self, choices: &Choices) -> Result<Environment, Failure> {
        let mut labels = Vec::new();
        if self.is_usable() {
            labels = self.labels(&self.sources(choices)?);
        }
        Ok(self.environment_on(choices, &labels, &ImageFacts::default())?)
    }

    /// What a build goes without.
    pub fn withheld_from_build(&self, choices: &Choices) -> Result<Vec<Request>, ProjectError> {
        Ok(self.judge_build(choices)?.withheld())
    }

    /// Faults of the file, and the host variables that a build does not get.
    pub fn build_warnings(&self, choices: &Choices) -> Vec<String> {
        build::warnings(&self.configuration, choices)
    }

    /// Only a cluster leaves a wall to the image, so only there does naming one need a grant.
    pub(super) fn may_run(&self, choices: &Choices, judge: &mut Judge<'_>) -> bool {
        let origin = match &self.compose {
            _ if !choices.is_for_cluster || !self.has_description() => return true,
            Some(compose) if !self.is_configured() => compose.origin.clone(),
            _ => self.configuration.origin(),
        };
        judge.ask(Privilege::PodImage, "each that it names or builds", &origin)
    }

    pub(super) fn is_usable(&self) -> bool {
        self.is_configured() && self.held.is_empty()
    }

    pub(super) fn unapproved(&self) -> ProjectError {
        ProjectError::Unapproved(self.location().all_short(&self.all_held()))
    }

    fn all_held(&self) -> BTreeSet<PathBuf> {
        let services = self.compose.iter().flat_map(|it| &it.held);
        self.held.iter().chain(services).cloned().collect()
    }

    pub(super) fn judge(&self) -> Judge<'_> {
        self.configuration.judge(&self.grants)
    }

    fn judge_build(&self, choices: &Choices) -> Result<Judge<'_>, ProjectError> {
        let mut judge = self.judge();
        judge.repeat(&self.compose_requests);
        if self.held.is_empty() {
            HostCommand::judge(&self.configuration, self.approval.known(), &mut judge)?;
            if let Some(build) = self.configuration.build(choices) {
                Dockerfile::judge(&self.configuration, build, &mut judge)?;
            }
        }
        Ok(judge)
    }

    pub(super) fn gatherer<'a>(&'a self, choices: &'a Choices) -> Gatherer<'a> {
        let (cache, known) = (&self.folders.cache, self.approval.known());
        Gatherer {
            configuration: &self.configuration,
            choices,
            cache,
            known,
        }
    }

    pub(super) fn sources(&self, choices: &Choices) -> Result<Sources, Failure> {
        self.gatherer(choices).gather(&mut self.judge())
    }

    fn last_on(&self, base_name: &str) -> Option<&LastImage> {
        self.record
            .last
            .as_ref()
            .filter(|last| last.base_name == base_name)
    }

    fn labels(&self, sources: &Sources) -> Vec<Value> {
        sources.labels(
            self.last_on(&sources.base_name)
                .map_or(&[], |last| &last.base_entries),
        )
    }

    pub(super) fn environment_on(
        &self,
        choices: &Choices,
        labels: &[Value],
        image: &ImageFacts<'_>,
    ) -> Result<Environment, ProjectError> {
        let mut judge = self.judge_build(choices)?;
        let host = |name: &str| std::env::var(name).ok();
        let mut environment = environment::decide(
            &self.configuration,
            self.compose.as_ref().map(|it| (it, choices)),
            labels,
            image,
            &mut judge,
            &host,
        );
        environment
            .unsupported
            .splice(..0, self.build_warnings(choices));
        Ok(Environment {
            withheld: judge.withheld(),
            ..environment
        })
    }
}
