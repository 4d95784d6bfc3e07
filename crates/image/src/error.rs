//! What can go wrong between a recipe and an image.

use std::io;
use std::path::{Path, PathBuf};

use cofferdam_devcontainer::render::RenderError;
use cofferdam_runtime::BuildError;

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("there is no Feature `{reference}`: {reason}")]
    UnknownFeature { reference: String, reason: String },
    #[error("{}{}: {reason}", file.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
    InvalidFeature {
        file: PathBuf,
        line: Option<usize>,
        reason: String,
    },
    #[error("the Feature `{feature}`: {reason}")]
    InvalidOption { feature: String, reason: String },
    #[error("the Feature `{feature}` depends on `{dependency}`, which is not installed before it")]
    MissingDependency { feature: String, dependency: String },
    #[error("there is no toolchain named `{0}`")]
    UnknownToolchain(String),
    #[error("`{0}` is not one pip requirement")]
    InvalidRequirement(String),
    #[error("`{0}` is not a package's bare name")]
    InvalidPackage(String),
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
    #[error("the build succeeded, but the engine has no image `{0}`")]
    NotLoaded(String),
    #[error("the Feature `{feature}` failed to install:\n{output}")]
    InstallFailed { feature: String, output: String },
    #[error("the build failed at {step}:\n{output}")]
    BuildFailed { step: String, output: String },
    #[error("the build was stopped after {seconds} s, at {step}:\n{output}")]
    Timeout {
        seconds: u64,
        step: String,
        output: String,
    },
    #[error("cannot tag the image as `{tag}`: {reason}")]
    InvalidTag { tag: String, reason: String },
    #[error("cannot push to `{repository}`: {reason}")]
    PushFailed { repository: String, reason: String },
    #[error(transparent)]
    Builder(#[from] BuildError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl ImageError {
    pub(crate) fn invalid_feature(file: impl AsRef<Path>, reason: impl ToString) -> Self {
        Self::InvalidFeature {
            file: file.as_ref().to_owned(),
            line: None,
            reason: reason.to_string(),
        }
    }

    pub(crate) fn invalid_input(file: impl AsRef<Path>, reason: impl ToString) -> Self {
        Self::InvalidInput {
            file: file.as_ref().to_owned(),
            reason: reason.to_string(),
        }
    }
}
