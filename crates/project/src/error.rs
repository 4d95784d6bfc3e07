//! What can go wrong with a project.

use std::io;
use std::path::PathBuf;

use cofferdam_diagnostic::Diagnose;
use cofferdam_store::StoreError;
use cofferdam_trust::TrustError;

#[derive(Debug, thiserror::Error)]
pub enum ProjectError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0} has not been downloaded yet")]
    NotDownloaded(String),
    #[error("there are several configurations: {}", list(.0))]
    Ambiguous(Vec<PathBuf>),
    #[error("{} exists already", .0.display())]
    Exists(PathBuf),
    #[error("{} leads to {}, which is outside the project", path.display(), real.display())]
    Outside { path: PathBuf, real: PathBuf },
    #[error("the image `{0}` would be read from the host, and is no archive in the project")]
    HostImage(String),
    #[error("{}: {why}", path.display())]
    Compose { path: PathBuf, why: String },
    #[error("{}: {why}", path.display())]
    Dockerfile { path: PathBuf, why: String },
    #[error("{} does not pin exactly the Features in use: {why}", path.display())]
    Frozen { path: PathBuf, why: String },
    #[error("changed while a sandbox was running: {}", list(.0))]
    Unapproved(Vec<PathBuf>),
    #[error("the build would read {}, which is hidden", .0.display())]
    Hidden(PathBuf),
    #[error(
        "the project's image is not built yet, and its Dockerfile or Features would run on the engine's network"
    )]
    BuildWithheld,
    #[error("the project names its own images, and in a pod they could leave the network open")]
    PodWithheld,
    #[error("initializeCommand failed: {0}")]
    Initialize(String),
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error("nothing is asked for under the id `{0}`")]
    UnknownRequest(String),
}

impl From<StoreError> for ProjectError {
    fn from(error: StoreError) -> Self {
        Self::Trust(error.into())
    }
}

/// The first few paths.
fn list(paths: &[PathBuf]) -> String {
    const SHOWN: usize = 5;
    let mut names: Vec<String> = paths
        .iter()
        .take(SHOWN)
        .map(|path| path.display().to_string())
        .collect();
    if paths.len() > SHOWN {
        names.push(format!("and {} more", paths.len() - SHOWN));
    }
    names.join(", ")
}

impl Diagnose for ProjectError {
    fn code(&self) -> &'static str {
        match self {
            Self::Io(_) => "project_io",
            Self::NotDownloaded(_) => "feature_not_cached",
            Self::Ambiguous(_) => "config_ambiguous",
            Self::Exists(_) => "config_exists",
            Self::Outside { .. } | Self::HostImage(_) => "outside_project",
            Self::Compose { .. } => "compose_invalid",
            Self::Dockerfile { .. } => "dockerfile_invalid",
            Self::Frozen { .. } => "lockfile_mismatch",
            Self::Unapproved(_) => "changed_in_sandbox",
            Self::Hidden(_) => "hidden_in_build",
            Self::BuildWithheld => "build_withheld",
            Self::PodWithheld => "image_withheld",
            Self::Initialize(_) => "initialize_failed",
            Self::Trust(error) => error.code(),
            Self::UnknownRequest(_) => "unknown_request",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::Io(_) => "check that the path exists and that this user may use it",
            Self::NotDownloaded(_) => "run once without --offline",
            Self::Ambiguous(_) => "choose one with --config FILE",
            Self::Exists(_) => "see what it resolves to with `cofferdam config`",
            Self::Outside { .. } => {
                "move it into the repository, or name it yourself with --config or --feature"
            }
            Self::HostImage(_) => {
                "name an image of a registry, put the archive in the repository, or name it yourself with --base"
            }
            Self::Compose { .. } => {
                "correct that; `cofferdam config` shows whether a file is withheld"
            }
            Self::Dockerfile { .. } => "correct that file, or `build` in devcontainer.json",
            Self::Frozen { .. } => "run `cofferdam build --write-lockfile`, and commit the result",
            Self::Unapproved(_) => "review the changes, then agree to them with `cofferdam trust`",
            Self::BuildWithheld => {
                "if you trust them, run `cofferdam build` or `cofferdam trust`, once"
            }
            Self::PodWithheld => {
                "if you trust them, run `cofferdam --engine kubernetes trust`, once; or choose one with --image"
            }
            Self::Hidden(_) => {
                "list it in .dockerignore, move it out of the Feature's folder, or give --show"
            }
            Self::Initialize(_) => {
                "correct the command, or withdraw its grant with `cofferdam trust --revoke`"
            }
            Self::Trust(error) => return error.hint(),
            Self::UnknownRequest(_) => "see the ids with `cofferdam trust --list`",
        }
        .into()
    }
}
