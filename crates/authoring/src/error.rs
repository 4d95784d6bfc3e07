//! What can keep a collection from being scaffolded, linted or tested.

use std::io;
use std::path::PathBuf;

use cofferdam_devcontainer::config::ConfigError;
use cofferdam_diagnostic::Diagnose;
use cofferdam_image::ImageError;
use cofferdam_registry::RegistryError;
use cofferdam_runtime::BuildError;
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub enum AuthoringError {
    #[error("there is no Feature in {}", .0.join("src").display())]
    NoFeatures(PathBuf),
    #[error("`{0}` cannot be a Feature's id")]
    InvalidId(String),
    #[error("{} exists already", .0.display())]
    Exists(PathBuf),
    #[error("there is no test named `{name}`")]
    UnknownTest { name: String, known: Vec<String> },
    #[error("the test script {} is missing", .0.display())]
    MissingScript(PathBuf),
    #[error("{0}")]
    Scenario(String),
    #[error("{step} failed:\n{output}")]
    TestFailed { step: String, output: String },
    #[error("the test was stopped after {seconds} s, at {step}:\n{output}")]
    TestTimeout {
        seconds: u64,
        step: String,
        output: String,
    },
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    Builder(#[from] BuildError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl AuthoringError {
    fn diagnosis(&self) -> Result<(&'static str, String), &dyn Diagnose> {
        let (code, hint) = match self {
            Self::NoFeatures(_) => (
                "no_features",
                "name the folder that holds src/ID/, or start one with `cofferdam feature new ID`",
            ),
            Self::InvalidId(_) => (
                "invalid_feature_id",
                "use up to 64 lower-case letters, digits and `-`, starting with a letter",
            ),
            Self::Exists(_) => ("feature_exists", "choose another id, or remove that folder"),
            Self::UnknownTest { known, .. } => {
                return Ok(("unknown_test", format!("choose from {}", known.join(", "))));
            }
            Self::MissingScript(_) => (
                "missing_test_script",
                "write that script; it passes by exiting with 0",
            ),
            Self::Scenario(_) => (
                "invalid_scenario",
                "correct the scenario, or its Features' metadata",
            ),
            Self::TestFailed { .. } => ("feature_test_failed", "correct the Feature or its test"),
            Self::TestTimeout { .. } => (
                "feature_test_timeout",
                "correct what hangs, or raise --timeout",
            ),
            Self::Io(_) => ("feature_io", "check that path, and the rights to it"),
            Self::Config(error) => return Err(error),
            Self::Image(error) => return Err(error),
            Self::Registry(error) => return Err(error),
            Self::Builder(error) => return Err(error),
        };
        Ok((code, hint.to_owned()))
    }
}

impl Diagnose for AuthoringError {
    fn code(&self) -> &'static str {
        self.diagnosis()
            .map_or_else(Diagnose::code, |(code, _)| code)
    }

    fn hint(&self) -> String {
        self.diagnosis()
            .map_or_else(Diagnose::hint, |(_, hint)| hint)
    }

    fn details(&self) -> Vec<(&'static str, Value)> {
        self.diagnosis()
            .err()
            .map(Diagnose::details)
            .unwrap_or_default()
    }
}
