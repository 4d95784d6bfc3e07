//! A project as the user sees it, and the user's answers.

use std::path::PathBuf;

use cofferdam_devcontainer::config::{Base as Written, Entry, Metadata, host_variables};
use cofferdam_devcontainer::feature;
use cofferdam_diagnostic::Failure;
use cofferdam_image::Built;
use cofferdam_registry::Freshness;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::context::Dockerfile;
use crate::environment::{self, ImageFacts};
use crate::image::Gathered;
use crate::inputs::Inputs;
use crate::trust::Judge;
use crate::{Choices, Environment, Project, ProjectError, Request};

/// Holds the value of no host variable.
#[derive(Debug, Default, Serialize, schemars::JsonSchema)]
pub struct Survey {
    pub file: Option<PathBuf>,
    /// The file's content, with its variables put in.
    pub configuration: Value,
    pub base: Option<String>,
    /// In install order.
    pub features: Vec<Installed>,
    pub remote_user: Option<String>,
    pub workspace_folder: String,
    pub variables: Vec<String>,
    pub steps: Vec<String>,
    pub requests: Vec<Request>,
    pub unsupported: Vec<String>,
    pub warnings: Vec<String>,
    pub unresolved: Vec<String>,
    /// The build inputs that await the user's agreement.
    pub changed_in_sandbox: Vec<PathBuf>,
    #[serde(skip)]
    inputs: Inputs,
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Installed {
    pub id: String,
    pub version: String,
    pub digest: Option<String>,
    pub options: Value,
}

impl Project {
    /// Needs no engine. It downloads Features only if `choices` say so.
    pub fn survey(&self, choices: &Choices) -> Result<Survey, Failure> {
        let mut survey = Survey { warnings: self.build_warnings(), ..Survey::default() };
        let mut judge = Judge::new(&self.grants);
        let mut labels = Vec::new();
        self.judge_initialize(&mut judge)?;
        if self.is_configured {
            match self.gather(choices, &mut judge) {
                Ok(mut gathered) => {
                    if choices.freshness != Freshness::Offline && self.suspects(&gathered.inputs)?.is_empty()
                    {
                        self.complete(&mut gathered, choices)?;
                    }
                    labels = self.describe(gathered, &mut survey)?;
                }
                // An initializeCommand may be what writes it.
                Err(failure) if failure.code == "project_io" => survey.unresolved.push(failure.message),
                Err(failure) => return Err(failure),
            }
            survey.inputs.add(&self.location.file, &self.record.approved).map_err(ProjectError::from)?;
            survey.inputs.extend(&self.record.approved.restamped().map_err(ProjectError::from)?);
            let suspects = self.suspects(&survey.inputs)?;
            survey.changed_in_sandbox =
                suspects.iter().map(|path| self.location.short(path).to_owned()).collect();
            survey.file = Some(self.location.file.clone());
            survey.configuration = self.variables.expand_json(self.config.document.value());
        }
        labels.extend(self.record.other_entries.iter().cloned());
        let environment = self.judge(&labels, &ImageFacts::default(), &mut judge, &|_| None);
        Ok(Survey {
            remote_user: environment.additions.furnishing.user,
            workspace_folder: self.variables.container_folder().to_owned(),
            variables: environment.additions.furnishing.env.into_iter().map(|(name, _)| name).collect(),
            steps: environment.additions.steps.into_iter().map(|step| step.label).collect(),
            requests: judge.requests,
            unsupported: environment.unsupported,
            ..survey
        })
    }

    /// Returns the label's entries, as far as they are known.
    fn describe(&self, gathered: Gathered, survey: &mut Survey) -> Result<Vec<Value>, Failure> {
        let Gathered { base_name, graph, inputs, .. } = gathered;
        let last = self.record.last.as_ref().filter(|last| last.base_name == base_name);
        let mut labels = last.map(|last| last.base_entries.clone()).unwrap_or_default();
        survey
            .unresolved
            .extend(last.is_none().then(|| format!("the label of {base_name}, until it has been built on")));
        survey.unresolved.extend(
            graph.missing.iter().map(|id| format!("the Feature {id}, which has not been downloaded")),
        );
        for found in graph.features {
            let parsed = feature::Metadata::parse(found.document.text())
                .map_err(|why| found.document.error(&[], why))?;
            labels.push(parsed.label_entry(&found.wanted.id));
            survey.warnings.extend(
                found.about.deprecated.then(|| format!("the Feature {} is deprecated", found.wanted.id)),
            );
            let (id, options) = (found.wanted.id, self.variables.expand_json(&found.wanted.options));
            survey.features.push(Installed {
                id,
                version: found.about.version,
                digest: found.digest,
                options,
            });
        }
        (survey.base, survey.inputs) = (Some(base_name), inputs);
        Ok(labels)
    }

    /// Lets the inputs be built as the survey found them.
    pub fn agree(&self, survey: &Survey) -> Result<(), ProjectError> {
        self.approve(&survey.inputs)
    }

    pub fn grant(&self, requests: &[&Request]) -> Result<(), ProjectError> {
        self.grants_file().update(|grants| {
            grants.extend(requests.iter().map(|asked| (asked.key.clone(), asked.what.clone())))
        })
    }

    /// `None` withdraws all that the repository was ever granted.
    pub fn revoke(&self, requests: Option<&[&Request]>) -> Result<(), ProjectError> {
        let is_kept =
            |key: &String| requests.is_some_and(|requests| requests.iter().all(|asked| asked.key != *key));
        self.grants_file().update(|grants| grants.retain(|key, _| is_kept(key)))
    }

    /// What a sandbox on this image gets. `built` is the result of a recipe that went through [`Self::finish`].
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
            self.environment_on(choices, labels, &ImageFacts { user: &built.user, env: &built.env })?;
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
            labels =
                self.describe(self.gather(choices, &mut Judge::new(&self.grants))?, &mut Survey::default())?;
        }
        self.environment_on(choices, &labels, &ImageFacts::default())
    }

    /// What a build goes without.
    pub fn withheld_from_build(&self, choices: &Choices) -> Result<Vec<Request>, ProjectError> {
        Ok(self.judge_build(choices)?.requests.into_iter().filter(|request| !request.granted).collect())
    }

    /// Unknown keys, and the host variables that a build does not get.
    pub fn build_warnings(&self) -> Vec<String> {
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
        self.config.warnings.iter().cloned().chain(baked).collect()
    }

    fn judge_build(&self, choices: &Choices) -> Result<Judge<'_>, ProjectError> {
        let mut judge = Judge::new(&self.grants);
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
        environment.unsupported.splice(..0, self.build_warnings());
        environment.withheld = judge.requests.into_iter().filter(|request| !request.granted).collect();
        Ok(environment)
    }

    fn judge(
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
