//! What a sandbox or a build gets of a project, and what it goes without.

use cofferdam_devcontainer::config::{Base as Written, Entry, Metadata, host_variables};
use cofferdam_diagnostic::Failure;
use cofferdam_image::{Built, DEFAULT_BASE};
use serde::Deserialize;
use serde_json::Value;

use crate::context::Dockerfile;
use crate::environment::{self, ImageFacts};
use crate::trust::Judge;
use crate::{Choices, Environment, Project, ProjectError, Request, Survey};

impl Project {
    /// What a sandbox on this image gets. `built` is the result of a recipe that went through [`Self::build`].
    pub fn environment(&mut self, choices: &Choices, built: &Built) -> Result<Environment, Failure> {
        let labels = &built.metadata[..built.metadata.len().saturating_sub(self.is_configured.into())];
        let asks_nothing =
            |entry: &Value| entry.as_object().is_none_or(|entry| entry.keys().all(|key| key == "id"));
        if !self.is_configured && self.held.is_empty() {
            if labels.iter().all(asks_nothing) {
                return Ok(Environment::default());
            }
            self.recall()?;
        }
        let mut environment =
            self.environment_on(choices, labels, &ImageFacts { user: &built.base_user, env: &built.env })?;
        let own = self.record.last.as_ref().filter(|_| self.is_configured).map_or(0, |last| last.entry_count);
        let others = labels.get(own..).unwrap_or_default().to_vec();
        let told = environment.unsupported.clone();
        environment.unsupported.retain(|notice| !self.record.told.contains(notice));
        if (&others, &told) != (&self.record.other_entries, &self.record.told) {
            self.record_file().update(|record| (record.other_entries, record.told) = (others, told))?;
        }
        Ok(environment)
    }

    /// What a sandbox would get, as far as that is known with nothing built.
    pub fn preview_environment(&self, choices: &Choices) -> Result<Environment, Failure> {
        let mut labels = Vec::new();
        if self.is_configured && self.held.is_empty() {
            labels = self.describe(self.gather(choices, &mut self.new_judge())?, &mut Survey::default())?;
        }
        self.environment_on(choices, &labels, &ImageFacts::default())
    }

    /// What a build goes without.
    pub fn withheld_from_build(&self, choices: &Choices) -> Result<Vec<Request>, ProjectError> {
        Ok(self.judge_build(choices)?.requests.into_iter().filter(|request| !request.granted).collect())
    }

    /// Faults of the file, and the host variables that a build does not get.
    pub fn build_warnings(&self, choices: &Choices) -> Vec<String> {
        let mut baked = match &self.config.base {
            Written::Image(name) => host_variables(name),
            Written::Dockerfile(build) => Dockerfile::host_variables(build),
            Written::Compose | Written::Unspecified => Vec::new(),
        };
        baked.extend(
            self.config.features.iter().flat_map(|wanted| host_variables(&wanted.options.to_string())),
        );
        let baked = baked
            .iter()
            .map(|name| format!("the build reads ${name} as unset: no host variable goes into an image"));
        let lacks_base =
            self.is_configured && self.config.base == Written::Unspecified && choices.base.is_none();
        let base = lacks_base.then(|| {
            format!("{} names no image or Dockerfile, so the base is {DEFAULT_BASE}", self.origin())
        });
        self.config.warnings.iter().cloned().chain(baked).chain(base).collect()
    }

    fn judge_build(&self, choices: &Choices) -> Result<Judge<'_>, ProjectError> {
        let mut judge = self.new_judge();
        if self.held.is_empty() {
            self.judge_initialize(&mut judge)?;
            if let (Written::Dockerfile(build), None) = (&self.config.base, &choices.base) {
                Dockerfile::judge(self, build, &mut judge)?;
            }
        }
        Ok(judge)
    }

    fn environment_on(
        &self,
        choices: &Choices,
        labels: &[Value],
        image: &ImageFacts<'_>,
    ) -> Result<Environment, Failure> {
        let mut judge = self.judge_build(choices)?;
        let mut environment = self.judge(labels, image, &mut judge, &|name| std::env::var(name).ok());
        environment.unsupported.splice(..0, self.build_warnings(choices));
        environment.withheld = judge.requests.into_iter().filter(|request| !request.granted).collect();
        Ok(environment)
    }

    pub(crate) fn judge(
        &self,
        labels: &[Value],
        image: &ImageFacts<'_>,
        judge: &mut Judge<'_>,
        host: &dyn Fn(&str) -> Option<String>,
    ) -> Environment {
        let (mut entries, mut unsupported) = (Vec::new(), Vec::new());
        for label in labels {
            let origin =
                label["id"].as_str().map_or("the base image's label".into(), |id| format!("Feature {id}"));
            match Metadata::deserialize(label) {
                Ok(metadata) => entries.push(Entry { origin, metadata }),
                Err(why) => unsupported.push(format!("the metadata of {origin} is left out: {why}")),
            }
        }
        entries.push(Entry { origin: self.origin(), metadata: self.config.metadata.clone() });
        let mut environment = environment::decide(self, &entries, image, judge, host);
        environment.unsupported.extend(unsupported);
        environment
    }
}
