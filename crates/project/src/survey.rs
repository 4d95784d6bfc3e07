//! A project as the user sees it, and the user's answers.

use std::path::PathBuf;

use cofferdam_devcontainer::feature;
use cofferdam_diagnostic::Failure;
use cofferdam_registry::Freshness;
use serde::Serialize;
use serde_json::Value;

use crate::approval::Approval;
use crate::environment::ImageFacts;
use crate::gather::Gathered;
use crate::inputs::Inputs;
use crate::{Choices, Project, ProjectError, Request};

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
    #[serde(skip)]
    named_inputs: Inputs,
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
        let mut survey = Survey { warnings: self.build_warnings(choices), ..Survey::default() };
        let mut judge = self.new_judge();
        let mut labels = Vec::new();
        let (named_inputs, mut suspects) = self.named_suspects()?;
        self.judge_initialize(&mut judge)?;
        if self.is_configured {
            match self.gather(choices, &mut judge) {
                Ok(mut gathered) => {
                    if choices.freshness != Freshness::Offline && self.suspects(&gathered.inputs)?.is_empty()
                    {
                        self.complete(&mut gathered, choices, Default::default())?;
                    }
                    labels = self.describe(gathered, &mut survey)?;
                }
                // An initializeCommand may be what writes it.
                Err(failure) if failure.code == "project_io" => survey.unresolved.push(failure.message),
                Err(failure) => return Err(failure),
            }
            let Approval { known, used, .. } = &self.record.approval;
            let earlier = Inputs::of(used.iter().chain([&self.location.file]), known);
            survey.inputs.extend(&earlier.map_err(ProjectError::from)?);
            suspects.extend(self.suspects(&survey.inputs)?);
            survey.file = Some(self.location.file.clone());
            survey.configuration = self.variables.expand_json(self.config.document.value());
        }
        labels.extend(self.record.other_entries.iter().cloned());
        let environment = self.judge(&labels, &ImageFacts::default(), &mut judge, &|_| None);
        Ok(Survey {
            remote_user: environment.additions.setup.user,
            workspace_folder: self.variables.container_folder().to_owned(),
            variables: environment.additions.setup.env.into_iter().map(|(name, _)| name).collect(),
            steps: environment.additions.steps.into_iter().map(|step| step.label).collect(),
            requests: judge.requests,
            unsupported: environment.unsupported,
            changed_in_sandbox: self.location.all_short(&suspects),
            named_inputs,
            ..survey
        })
    }

    /// Returns the label's entries, as far as they are known.
    pub(crate) fn describe(&self, gathered: Gathered, survey: &mut Survey) -> Result<Vec<Value>, Failure> {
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
        self.approve_named(&survey.named_inputs)?;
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
}
