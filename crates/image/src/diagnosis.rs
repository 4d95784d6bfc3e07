//! What the user is told of each failure.

use cofferdam_diagnostic::Diagnose;
use serde_json::{Value, json};

use crate::{Concern, ImageError, TOOLCHAINS, feature};

#[derive(Debug, thiserror::Error)]
#[error("a strict build refuses this:{}", .0.iter().map(|it| format!("\n  {it}")).collect::<String>())]
pub struct StrictRefusal(pub Vec<Concern>);

impl Diagnose for StrictRefusal {
    fn code(&self) -> &'static str {
        "strict_refusal"
    }

    fn hint(&self) -> String {
        "correct these, or build without --strict".into()
    }

    fn details(&self) -> Vec<(&'static str, Value)> {
        vec![("concerns", json!(self.0))]
    }
}

impl Diagnose for ImageError {
    fn code(&self) -> &'static str {
        match self {
            Self::UnknownFeature { .. } => "unknown_feature",
            Self::InvalidFeature { .. } => "invalid_feature",
            Self::InvalidOption { .. } => "invalid_option",
            Self::MissingDependency { .. } => "missing_dependency",
            Self::UnknownToolchain(_) => "unknown_toolchain",
            Self::InvalidRequirement(_) => "invalid_requirement",
            Self::InvalidPackage(_) => "invalid_package",
            Self::InvalidInput { .. } | Self::Render(_) => "invalid_build_input",
            Self::MissingSecret { .. } => "missing_build_secret",
            Self::UnknownBase { .. } => "unknown_base",
            Self::BaseChanged(_) => "base_changed",
            Self::NotLoaded(_) => "build_failed",
            Self::InstallFailed { .. } => "install_failed",
            Self::BuildFailed { .. } => "build_failed",
            Self::Timeout { .. } => "build_timeout",
            Self::InvalidTag { .. } => "invalid_tag",
            Self::PushFailed { .. } => "push_failed",
            Self::Builder(error) => error.code(),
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
            Self::InvalidOption { .. } => {
                "spell each option as the Feature's devcontainer-feature.json does"
            }
            Self::MissingDependency { .. } => "add that Feature ahead of the one that needs it",
            Self::UnknownToolchain(_) => &format!("choose from {}", TOOLCHAINS.join(", ")),
            Self::InvalidRequirement(_) => {
                "give one --pip for each requirement, with no spaces: --pip 'modal>=0.66'"
            }
            Self::InvalidPackage(_) => {
                "give names with no version or path, and commas between: --apt tree,libpq-dev"
            }
            Self::InvalidInput { .. } | Self::Render(_) => "correct it, and try again",
            Self::MissingSecret { .. } => {
                "export the variable of that name, or name a file: --build-secret ID=FILE"
            }
            Self::UnknownBase { .. } => {
                "check the name and your login to its registry, or give --base an image that the engine has"
            }
            Self::BaseChanged(_) => "build again",
            Self::NotLoaded(_) => "take away any build option that names another builder or output",
            Self::InstallFailed { .. } | Self::BuildFailed { .. } => {
                "correct the cause shown above; --progress plain shows the whole log"
            }
            Self::Timeout { .. } => "try again, which keeps the finished steps, or raise --timeout",
            Self::InvalidTag { .. } => "use the form NAME[:TAG], with NAME in lower case",
            Self::PushFailed { .. } => {
                "name a repository without a tag, and log the engine in to its registry"
            }
            Self::Builder(error) => &error.hint(),
            Self::Io(_) => {
                "check that the temporary, cache and state folders are writable and have room"
            }
        };
        hint.to_owned()
    }

    fn details(&self) -> Vec<(&'static str, Value)> {
        match self {
            Self::InvalidFeature { file, line, .. } => {
                vec![
                    ("file", json!(file.to_string_lossy())),
                    ("line", json!(line)),
                ]
            }
            Self::InvalidInput { file, .. } => {
                vec![("file", json!(file.to_string_lossy()))]
            }
            Self::InstallFailed { feature, output } => {
                vec![("feature", json!(feature)), ("output", json!(output))]
            }
            Self::BuildFailed { step, output } => {
                vec![("step", json!(step)), ("output", json!(output))]
            }
            Self::Timeout {
                seconds,
                step,
                output,
            } => {
                vec![
                    ("budget_seconds", json!(seconds)),
                    ("step", json!(step)),
                    ("output", json!(output)),
                ]
            }
            Self::Builder(error) => error.details(),
            _ => Vec::new(),
        }
    }
}
