//! What builds and keeps images, and the data that it is given.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_devcontainer::render::RenderError;
pub use cofferdam_devcontainer::render::{Dockerfile as Steps, Install};
use cofferdam_diagnostic::Diagnose;

use crate::EngineError;

/// The repository of the images that we build. No builder pulls such a name from a public registry.
pub const OWN_IMAGES: &str = "localhost/cofferdam";

/// A method that takes a `limit` stops its work once that time has passed, and gives
/// [`BuildError::Late`].
pub trait Builder {
    /// What users call it.
    fn name(&self) -> &'static str;

    /// Where to put the files that it is to read, such as a build's context.
    fn scratch_folder(&self) -> io::Result<PathBuf>;

    /// Its work ends with this process, however that ends.
    fn build(&self, build: &Build<'_>, limit: Duration, report: &dyn Fn(Progress)) -> Result<()>;

    /// The command that a dry run shows. Its last word is the context.
    fn describe(&self, build: &Build<'_>) -> Vec<String>;

    /// All of the images in order, or `None` if any is missing. It pulls nothing.
    fn inspect(&self, references: &[&str], limit: Duration) -> Result<Option<Vec<Image>>>;

    fn pull(&self, reference: &str, limit: Duration, report: Transferred<'_>) -> Result<()>;

    /// Gets what a pulled name means now, where the user has no other command for that.
    fn refresh(&self, _reference: &str, _limit: Duration, _: Transferred<'_>) -> Result<()> {
        Ok(())
    }

    fn push(&self, tag: &str, limit: Duration) -> Result<()>;

    fn tag(&self, image_id: &str, tag: &str, limit: Duration) -> Result<()>;

    /// One entry for each tag.
    fn list(&self, filter: Filter<'_>) -> Result<Vec<Tagged>>;

    /// Whether any container, running or not, is of this image or of one built on it.
    fn is_used(&self, image_id: &str) -> Result<bool>;

    /// Removes the tag if it is there, and the image with its last tag.
    fn remove(&self, tag: &str) -> Result<()>;

    /// Where no engine does so: removes the pulled images that nothing stands on, and the layers
    /// of no image. The `kept` IDs stay. Returns the names that went.
    fn collect(&self, _kept: &[String], _dry_run: bool) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// What a script for `sh` prints in a new container of the image, which has no network, no
    /// mount and no privilege. An image with no shell prints nothing.
    fn ask(&self, image_id: &str, script: &str, limit: Duration) -> Result<String>;

    /// Returns once the entrypoints have run. `output` gets each line that is printed, from now on.
    fn start_test<'a>(
        &'a self,
        test: &Test<'_>,
        output: &'a dyn Fn(&str),
    ) -> Result<Box<dyn TestContainer + 'a>>;
}

/// No registry has an image by such a name.
pub fn is_image_id(image: &str) -> bool {
    image.starts_with("sha256:")
}

/// Gets the bytes that have come, and those in all, or 0. Not every runtime tells them.
pub type Transferred<'a> = &'a dyn Fn(u64, u64);

type Result<T> = std::result::Result<T, BuildError>;

#[derive(Debug, Clone, Copy)]
pub struct Build<'a> {
    pub source: Source<'a>,
    /// A name that the builder has. A Dockerfile gets it as the argument `BASE_IMAGE`.
    pub base: Option<&'a str>,
    pub context: &'a Path,
    pub tag: &'a str,
    pub no_cache: bool,
    pub cache_from: &'a [String],
    pub secrets: &'a [Secret],
    /// Whether the steps get this process's proxy variables.
    pub proxy: bool,
    pub network: Option<&'a str>,
}

#[derive(Debug, Clone, Copy)]
pub enum Source<'a> {
    /// Their context is a scratch folder: the builder may add to it, and removes it if this
    /// process dies.
    Steps(&'a Steps<'a>),
    Dockerfile {
        file: &'a Path,
        target: Option<&'a str>,
        args: &'a [(String, String)],
        /// The user's own words for the builder, passed unchecked.
        options: &'a [String],
        label: (&'a str, &'a str),
    },
}

/// Appears as `/run/secrets/ID` while a step runs. Only the builder reads its value.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Secret {
    pub id: String,
    /// Without a file, the value is that of the variable named like the id.
    pub file: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// An index into [`Steps::installs`].
    Install(usize),
    /// Anything else, as the builder writes it.
    Other(String),
}

/// Of a Dockerfile's instructions, or of the installs among [`Steps`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress {
    Cached(Step),
    Running(Step),
    /// A line that a running step printed.
    Output(String),
}

#[derive(Debug, Clone, Default)]
pub struct Image {
    /// `sha256:…`
    pub id: String,
    pub tags: Vec<String>,
    /// Each is `REPOSITORY@sha256:…`.
    pub digests: Vec<String>,
    /// Such as `amd64`.
    pub architecture: String,
    /// Its `USER`, which may be empty.
    pub user: String,
    /// Each is `NAME=VALUE`.
    pub env: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub service: AsService,
}

impl Image {
    /// With what the member `config` of an image's configuration says.
    pub(crate) fn configured(config: &serde_json::Value) -> Self {
        fn or_empty<T: serde::de::DeserializeOwned + Default>(value: &serde_json::Value) -> T {
            T::deserialize(value).unwrap_or_default()
        }
        let volumes = config["Volumes"].as_object().into_iter();
        Self {
            user: or_empty(&config["User"]),
            env: or_empty(&config["Env"]),
            labels: or_empty(&config["Labels"]),
            service: AsService {
                entrypoint: or_empty(&config["Entrypoint"]),
                command: or_empty(&config["Cmd"]),
                workdir: or_empty(&config["WorkingDir"]),
                volumes: volumes.flat_map(|all| all.keys().cloned()).collect(),
                stop_signal: or_empty(&config["StopSignal"]),
                health: or_empty(&config["Healthcheck"]),
            },
            ..Self::default()
        }
    }
}

/// What an image says of how it is to be run.
#[derive(Debug, Clone, Default)]
pub struct AsService {
    pub entrypoint: Vec<String>,
    pub command: Vec<String>,
    pub workdir: String,
    pub volumes: Vec<String>,
    pub stop_signal: String,
    pub health: HealthCheck,
}

/// Times are in nanoseconds. What is 0 or empty is not set.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct HealthCheck {
    pub test: Vec<String>,
    pub interval: u64,
    pub timeout: u64,
    pub start_period: u64,
    pub retries: u32,
}

#[derive(Debug, Clone, Copy)]
pub enum Filter<'a> {
    Label(&'a str),
    TagPrefix(&'a str),
}

#[derive(Debug)]
pub struct Tagged {
    /// `sha256:…`
    pub id: String,
    /// `REPOSITORY:TAG`
    pub tag: String,
}

/// The container that a Feature's test runs in. It is no sandbox.
#[derive(Debug)]
pub struct Test<'a> {
    pub image_id: &'a str,
    pub user: Option<&'a str>,
    pub env: Vec<(String, String)>,
    pub privileges: Vec<Privilege>,
    /// Lines for `sh`, run in order at the start.
    pub entrypoints: Vec<String>,
    /// It is copied under the container's root, and commands run in the copy.
    pub folder: &'a Path,
    /// For the start and all commands together.
    pub limit: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Privilege {
    Capability(String),
    SecurityOption(String),
    All,
}

/// It is removed when it is dropped.
pub trait TestContainer {
    fn environment(&self) -> Result<BTreeMap<String, String>>;

    /// Fails unless the command exits with 0.
    fn run(&self, user: Option<&str>, argv: &[String]) -> Result<()>;
}

/// Each `output` is the end of what was printed.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    #[error("the time ran out:\n{output}")]
    Late { step: Option<Step>, output: String },
    #[error("the build failed:\n{output}")]
    Failed { step: Option<Step>, output: String },
    #[error("build secrets need BuildKit, and this Docker has only the classic builder")]
    NeedsBuildKit,
    #[error(transparent)]
    Render(#[from] RenderError),
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl BuildError {
    /// The builder's own words, if it was reached and said no.
    pub fn refusal(&self) -> Option<&str> {
        match self {
            Self::Failed { output, .. } => Some(output),
            Self::Engine(EngineError::Failed { stderr, .. }) => Some(stderr),
            _ => None,
        }
    }
}

impl Diagnose for BuildError {
    fn code(&self) -> &'static str {
        match self {
            Self::Late { .. } => "build_timeout",
            Self::Failed { .. } => "build_failed",
            Self::NeedsBuildKit => "needs_buildkit",
            Self::Render(_) => "invalid_build_input",
            Self::Engine(error) => error.code(),
            Self::Io(_) => "build_io",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::Late { .. } => "try again, or raise --timeout".into(),
            Self::Failed { .. } | Self::Render(_) => "correct that, and try again".into(),
            Self::NeedsBuildKit => "install Docker's buildx plugin, or use --engine podman".into(),
            Self::Engine(error) => error.hint(),
            Self::Io(_) => "check that the temporary folder is writable and has room".into(),
        }
    }
}
