//! What a user asks for, whether on the command line or through the library.
//!
//! A sandbox stores these for `resume`, so a member keeps its name and form.

mod variables;
mod zone;

use std::ffi::OsString;
use std::path::PathBuf;

use cofferdam_broker::{Mode, Rule, Secret};
use cofferdam_devcontainer::feature::Request;
use cofferdam_git::Hiding;
use cofferdam_project::Locking;
use cofferdam_registry::Freshness;
use cofferdam_spec::{Limits, Name};
use cofferdam_supervisor::Publish;
use cofferdam_wire::Transport;
use serde::{Deserialize, Serialize};

pub use self::variables::{Variable, VariableOptions, read_allowlist};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    /// Where the command starts. The worktree around it is the workspace.
    pub folder: PathBuf,
    /// Run in this branch's worktree instead. Both are made if need be.
    pub branch: Option<String>,
    /// Where that branch starts, if it is new.
    pub from: Option<String>,
    pub name: Option<Name>,
    pub remove: bool,
    pub detach: bool,
    /// A shell command that tells the user of a detached one.
    pub notify: Option<String>,
    /// Whether these are the stored ones.
    #[serde(skip)]
    pub resumes: bool,
    pub agent: Option<String>,
    pub command: Command,
    pub variables: VariableOptions,
    /// Each as `PATH[:TARGET][:ro]`.
    pub mounts: Vec<String>,
    pub hiding: Hiding,
    /// Folders of the workspace that are the sandbox's own, each relative to `folder`.
    pub private: Vec<PathBuf>,
    /// Whether the workspace is copied in, and not mounted.
    pub copy: bool,
    /// More repositories to work on.
    pub repositories: Vec<PathBuf>,
    pub own: OwnOptions,
    pub transport: Option<Transport>,
    /// An image to run as it is, in place of `build`.
    pub image: Option<String>,
    pub build: ImageOptions,
    /// The repository from which a cluster gets a built image.
    pub push: Option<String>,
    pub skip_project_steps: bool,
    /// Whether commands cannot have the distribution's packages installed.
    pub no_install: bool,
    pub network: NetworkOptions,
    pub limits: Limits,
    pub bridges: BridgeOptions,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Command {
    Program(Vec<OsString>),
    /// The agent, with its prompts off and then these arguments.
    Agent(Vec<OsString>),
}

impl Default for Command {
    fn default() -> Self {
        Self::Program(Vec::new())
    }
}

/// What of the user's own set-up comes in.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnOptions {
    pub servers: Vec<String>,
    pub registries: Vec<Tool>,
    pub dotfiles: Vec<PathBuf>,
    pub setup: Option<String>,
    pub no_sign: bool,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Tool {
    Npm,
    Pip,
    Uv,
    Cargo,
}

impl std::fmt::Display for Tool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageOptions {
    /// Compose files, whose services run beside the sandbox.
    pub compose: Vec<PathBuf>,
    pub base: Option<String>,
    pub dockerfile: Option<PathBuf>,
    pub context: Option<PathBuf>,
    pub target: Option<String>,
    pub build_args: Vec<(String, String)>,
    pub features: Vec<Request>,
    pub toolchains: Vec<String>,
    pub apt: Vec<String>,
    pub pip: Vec<String>,
    pub agent_version: Option<String>,
    pub ca_bundle: Option<PathBuf>,
    pub config: ConfigChoice,
    pub freshness: Freshness,
    pub locking: Locking,
    pub building: cofferdam_image::Settings,
}

/// Which devcontainer.json is read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub enum ConfigChoice {
    #[default]
    Nearest,
    File(PathBuf),
    None,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkOptions {
    pub mode: Option<Mode>,
    pub allow: Vec<Rule>,
    pub allow_read: Vec<Rule>,
    pub deny: Vec<Rule>,
    pub secrets: Vec<Secret>,
    pub publish: Vec<Publish>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BridgeOptions {
    /// Each as `PATH[:in|:both]`.
    pub relays: Vec<String>,
    /// Each a `PROGRAM[:PATH]`, and the arguments that every call must begin with.
    pub host_commands: Vec<Vec<String>>,
    /// Each as `PATH[=NAME]`.
    pub programs: Vec<String>,
}
