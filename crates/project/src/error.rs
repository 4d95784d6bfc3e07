//! What can go wrong with a project.

use std::io;
use std::path::PathBuf;

use cofferdam_devcontainer::config::Cycle;
use cofferdam_diagnostic::Diagnose;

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
    #[error("{} uses Docker Compose (`dockerComposeFile`), which is not supported", .0.display())]
    Compose(PathBuf),
    #[error(transparent)]
    Cycle(#[from] Cycle),
    #[error("{0}")]
    Features(String),
    #[error("{}: {why}", path.display())]
    Dockerfile { path: PathBuf, why: String },
    #[error("{} does not pin exactly the Features in use: {why}", path.display())]
    Frozen { path: PathBuf, why: String },
    #[error("changed while a sandbox was running: {}", list(.0))]
    Unapproved(Vec<PathBuf>),
    #[error("{} changed while the build was being prepared", .0.display())]
    Moving(PathBuf),
    #[error("the build would read {}, which is hidden", .0.display())]
    Hidden(PathBuf),
    #[error("initializeCommand failed: {0}")]
    Initialize(String),
    #[error("{} is damaged, or from a later version of cofferdam", .0.display())]
    Stored(PathBuf),
    #[error("nothing is asked for under the id `{0}`")]
    UnknownRequest(String),
}

/// The first few paths.
pub(crate) fn list(paths: &[PathBuf]) -> String {
    const SHOWN: usize = 5;
    let mut names: Vec<String> = paths.iter().take(SHOWN).map(|path| path.display().to_string()).collect();
    names.extend((paths.len() > SHOWN).then(|| format!("and {} more", paths.len() - SHOWN)));
    names.join(", ")
}

impl Diagnose for ProjectError {
    fn code(&self) -> &'static str {
        match self {
            Self::Io(_) => "project_io",
            Self::NotDownloaded(_) => "feature_not_cached",
            Self::Ambiguous(_) => "config_ambiguous",
            Self::Exists(_) => "config_exists",
            Self::Outside { .. } => "outside_project",
            Self::Compose(_) => "compose_unsupported",
            Self::Cycle(_) => "feature_cycle",
            Self::Features(_) => "feature_dependencies",
            Self::Dockerfile { .. } => "dockerfile_invalid",
            Self::Frozen { .. } => "lockfile_mismatch",
            Self::Unapproved(_) | Self::Moving(_) => "changed_in_sandbox",
            Self::Hidden(_) => "hidden_in_build",
            Self::Initialize(_) => "initialize_failed",
            Self::Stored(_) => "project_state",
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
            Self::Compose(_) => {
                "give --base IMAGE to use its Features and commands on an image of your choice"
            }
            Self::Cycle(_) | Self::Features(_) => "correct `dependsOn` or `installsAfter` in those Features",
            Self::Dockerfile { .. } => "correct that file, or `build` in devcontainer.json",
            Self::Frozen { .. } => "run `cofferdam build --write-lockfile`, and commit the result",
            Self::Unapproved(_) => "review the changes, then agree to them with `cofferdam trust`",
            Self::Moving(_) => "try again when nothing is writing to it",
            Self::Hidden(_) => "list it in .dockerignore, or move it out of the Feature's folder",
            Self::Initialize(_) => {
                "correct the command, or withdraw its grant with `cofferdam trust --revoke`"
            }
            Self::Stored(_) => "upgrade cofferdam, or delete that file",
            Self::UnknownRequest(_) => "see the ids with `cofferdam trust --list`",
        }
        .into()
    }
}
