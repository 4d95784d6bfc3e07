//! A project as the user sees it.

use std::path::PathBuf;

use cofferdam_devcontainer::config::Variables;
use cofferdam_devcontainer::feature::Resolved;
use cofferdam_trust::{Inputs, Request};
use serde::Serialize;
use serde_json::Value;

use crate::build::{LastImage, Sources};
use crate::environment::Environment;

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
    /// Those that run beside the sandbox.
    pub services: Vec<String>,
    pub requests: Vec<Request>,
    pub unsupported: Vec<String>,
    pub warnings: Vec<String>,
    pub unresolved: Vec<String>,
    /// The build inputs that await the user's agreement.
    pub changed_in_sandbox: Vec<PathBuf>,
    #[serde(skip)]
    pub(crate) inputs: Inputs,
    #[serde(skip)]
    pub(crate) named_inputs: Inputs,
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Installed {
    pub id: String,
    pub version: String,
    pub digest: Option<String>,
    pub options: Value,
}

impl Survey {
    /// `last` is the last image, if it had the same base.
    pub(crate) fn add_sources(
        &mut self,
        sources: Sources,
        last: Option<&LastImage>,
        variables: &Variables,
    ) {
        let Sources {
            base_name,
            graph,
            inputs,
            ..
        } = sources;
        if last.is_none() {
            self.unresolved.push(format!(
                "the label of {base_name}, until it has been built on"
            ));
        }
        for id in graph.missing {
            self.unresolved
                .push(format!("the Feature {id}, which has not been downloaded"));
        }
        for Resolved {
            wanted,
            digest,
            metadata,
            ..
        } in graph.features
        {
            if metadata.deprecated {
                self.warnings
                    .push(format!("the Feature {} is deprecated", wanted.id));
            }
            let version = metadata.version.unwrap_or_default();
            let options = variables.expand_json(&wanted.options);
            self.features.push(Installed {
                id: wanted.id,
                version,
                digest,
                options,
            });
        }
        (self.base, self.inputs) = (Some(base_name), inputs);
    }

    pub(crate) fn add_environment(
        &mut self,
        Environment {
            additions,
            unsupported,
            ..
        }: Environment,
    ) {
        self.remote_user = additions.setup.user;
        self.variables = additions
            .setup
            .env
            .into_iter()
            .map(|(name, _)| name)
            .collect();
        self.steps = additions.steps.into_iter().map(|step| step.label).collect();
        self.services = additions
            .services
            .all
            .into_iter()
            .map(|it| it.side.name)
            .collect();
        self.unsupported = unsupported;
    }
}
