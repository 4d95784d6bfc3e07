//! What can go wrong between a recipe and an image.

use std::io;
use std::path::{Path, PathBuf};

use cofferdam_devcontainer::render::RenderError;
use cofferdam_diagnostic::Diagnose;
use cofferdam_runtime::EngineError;
use serde_json::{Value, json};

use crate::{Concern, TOOLCHAINS, feature};

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("there is no Feature `{reference}`: {reason}")]
    UnknownFeature { reference: String, reason: String },
    #[error("{}{}: {reason}", file.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
    InvalidFeature { file: PathBuf, line: Option<usize>, reason: String },
    #[error("the Feature `{feature}`: {reason}")]
    InvalidOption { feature: String, reason: String },
    #[error("the Feature `{feature}` depends on `{dependency}`, which is not installed before it")]
    MissingDependency { feature: String, dependency: String },
    #[error("a strict build refuses this:{}", .0.iter().map(|concern| format!("\n  {concern}")).collect::<String>())]
    Strict(Vec<Concern>),
    #[error("there is no toolchain named `{0}`")]
    UnknownToolchain(String),
    #[error("`{0}` is not one pip requirement")]
    InvalidRequirement(String),
    #[error("{}: {reason}", file.display())]
    InvalidInput { file: PathBuf, reason: String },
    #[error(transparent)]
    Render(#[from] RenderError),
    #[error("the build secret `{id}` cannot be read: {reason}")]
    MissingSecret { id: String, reason: String },
    #[error("cannot find the base image `{reference}`: {reason}")]
    UnknownBase { reference: String, reason: String },
    #[error("the base image `{0}` was replaced during the build")]
    BaseChanged(String),
    #[error("build secrets need BuildKit, and this Docker has only the classic builder")]
    NeedsBuildKit,
    #[error("the Feature `{feature}` failed to install:\n{output}")]
    InstallFailed { feature: String, output: String },
    #[error("the build failed at {step}:\n{output}")]
    BuildFailed { step: String, output: String },
    #[error("the build was stopped after {seconds} s, at {step}:\n{output}")]
    Timeout { seconds: u64, step: String, output: String },
    #[error("cannot tag the image as `{tag}`: {reason}")]
    InvalidTag { tag: String, reason: String },
    #[error("cannot push to `{repository}`: {reason}")]
    PushFailed { repository: String, reason: String },
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl ImageError {
    pub(crate) fn invalid_feature(file: impl AsRef<Path>, reason: impl ToString) -> Self {
        Self::InvalidFeature { file: file.as_ref().to_owned(), line: None, reason: reason.to_string() }
    }

    pub(crate) fn invalid_input(file: impl AsRef<Path>, reason: impl ToString) -> Self {
        Self::InvalidInput { file: file.as_ref().to_owned(), reason: reason.to_string() }
    }
}

impl Diagnose for ImageError {
    fn code(&self) -> &'static str {
        match self {
            Self::UnknownFeature { .. } => "unknown_feature",
            Self::InvalidFeature { .. } => "invalid_feature",
            Self::InvalidOption { .. } => "invalid_option",
            Self::MissingDependency { .. } => "missing_dependency",
            Self::Strict(_) => "strict_refusal",
            Self::UnknownToolchain(_) => "unknown_toolchain",
            Self::InvalidRequirement(_) => "invalid_requirement",
            Self::InvalidInput { .. } | Self::Render(_) => "invalid_build_input",
            Self::MissingSecret { .. } => "missing_build_secret",
            Self::UnknownBase { .. } => "unknown_base",
            Self::BaseChanged(_) => "base_changed",
            Self::NeedsBuildKit => "needs_buildkit",
            Self::InstallFailed { .. } => "install_failed",
            Self::BuildFailed { .. } => "build_failed",
            Self::Timeout { .. } => "build_timeout",
            Self::InvalidTag { .. } => "invalid_tag",
            Self::PushFailed { .. } => "push_failed",
            Self::Engine(error) => error.code(),
            Self::Io(_) => "build_io",
        }
    }

    fn hint(&self) -> String {
        let hint = match self {
            Self::UnknownFeature { .. } => &format!(
                "name a folder that holds devcontainer-feature.json, or builtin:ID with one of {}",
                feature::built_in_ids().join(", ")
            ),
            Self::InvalidFeature { .. } => {
                "correct that file; `cofferdam feature lint` checks a whole project"
            }
            Self::InvalidOption { .. } => "spell each option as the Feature's devcontainer-feature.json does",
            Self::MissingDependency { .. } => "add that Feature ahead of the one that needs it",
            Self::Strict(_) => "correct these, or build without --strict",
            Self::UnknownToolchain(_) => &format!("choose from {}", TOOLCHAINS.join(", ")),
            Self::InvalidRequirement(_) => {
                "give one --pip for each requirement, with no spaces: --pip 'modal>=0.66'"
            }
            Self::InvalidInput { .. } | Self::Render(_) => "correct it, and try again",
            Self::MissingSecret { .. } => {
                "export the variable of that name, or name a file: --build-secret ID=FILE"
            }
            Self::UnknownBase { .. } => {
                "check the name and your login to its registry, or give --base an image that the engine has"
            }
            Self::BaseChanged(_) => "build again",
            Self::NeedsBuildKit => "install Docker's buildx plugin, or use --engine podman",
            Self::InstallFailed { .. } | Self::BuildFailed { .. } => {
                "correct the cause shown above; --progress plain shows the whole log"
            }
            Self::Timeout { .. } => "try again, which keeps the finished steps, or raise --timeout",
            Self::InvalidTag { .. } => "use the form NAME[:TAG], with NAME in lower case",
            Self::PushFailed { .. } => {
                "name a repository without a tag, and log the engine in to its registry"
            }
            Self::Engine(error) => &error.hint(),
            Self::Io(_) => "check that the temporary and cache folders are writable and have room",
        };
        hint.to_owned()
    }

    fn details(&self) -> Vec<(&'static str, Value)> {
        match self {
            Self::InvalidFeature { file, line, .. } => {
                vec![("file", json!(file.to_string_lossy())), ("line", json!(line))]
            }
            Self::InvalidInput { file, .. } => {
                vec![("file", json!(file.to_string_lossy()))]
            }
            Self::Strict(concerns) => vec![("concerns", json!(concerns))],
            Self::InstallFailed { feature, output } => {
                vec![("feature", json!(feature)), ("output", json!(output))]
            }
            Self::BuildFailed { step, output } => vec![("step", json!(step)), ("output", json!(output))],
            Self::Timeout { seconds, step, output } => {
                vec![("budget_seconds", json!(seconds)), ("step", json!(step)), ("output", json!(output))]
            }
            Self::Engine(error) => error.details(),
            _ => Vec::new(),
        }
    }
}
