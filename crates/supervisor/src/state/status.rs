//! What a sandbox is doing, as its user sees it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use cofferdam_spec::Name;
use cofferdam_wire::AgentState;
use serde::{Deserialize, Serialize};

/// The exit status for a failure of our own, as engines have it.
pub(crate) const OWN_FAILURE: u8 = 125;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Starting,
    Working,
    Idle,
    NeedsInput,
    Exited,
}

impl State {
    const ALL: [Self; 5] = [
        Self::Starting,
        Self::Working,
        Self::Idle,
        Self::NeedsInput,
        Self::Exited,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Working => "working",
            Self::Idle => "idle",
            Self::NeedsInput => "needs-input",
            Self::Exited => "exited",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for State {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|state| state.name() == name);
        known.ok_or_else(|| format!("choose from {}", Self::ALL.map(Self::name).join(", ")))
    }
}

impl From<AgentState> for State {
    fn from(state: AgentState) -> Self {
        match state {
            AgentState::Working => Self::Working,
            AgentState::Idle => Self::Idle,
            AgentState::NeedsInput => Self::NeedsInput,
        }
    }
}

/// One row of `ps`.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Status {
    pub name: Name,
    pub state: State,
    /// The status of the last `run` that ended. Null while it runs, and if it was cut off. 125 if
    /// its work did not arrive.
    pub exit_status: Option<u8>,
    /// The supervisor's, while it runs.
    pub pid: Option<u32>,
    pub worktree: PathBuf,
    pub branch: Option<String>,
    #[schemars(schema_with = "cofferdam_runtime::name_schema")]
    pub engine: String,
    pub image: String,
    /// Seconds since 1970.
    pub started: u64,
    /// When its state began, in the same form.
    #[serde(default)]
    pub since: u64,
    /// The commits that have not landed. Null outside a repository, and if git gave no answer.
    pub ahead: Option<u64>,
    /// A count of files. Null as `ahead` is.
    pub uncommitted: Option<u64>,
    #[serde(default)]
    pub ports: Vec<Port>,
    #[serde(default)]
    pub attention: Vec<Attention>,
    /// Those of its last run. The private engine is one.
    #[serde(default)]
    pub services: Vec<ServiceStatus>,
    /// Whether a `stop`, a signal or a crash ended it, and not its command.
    #[serde(default)]
    pub interrupted: bool,
}

impl Status {
    /// Why it has ended with work that is not on the host.
    pub fn missing_work(&self) -> Option<&str> {
        let failed = self.attention.iter().find(|it| it.kind == Concern::Sync);
        Some(&failed.filter(|_| self.state == State::Exited)?.detail)
    }
}

/// A port inside, and its place on the host's loopback.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Port {
    pub port: u16,
    pub host_port: u16,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct ServiceStatus {
    pub name: String,
    pub state: ServiceState,
    /// Null unless its command has ended by itself.
    pub exit_status: Option<u8>,
    pub image: String,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ServiceState {
    /// It has not started, or has not passed its health check yet.
    Starting,
    /// It has no health check.
    Running,
    Healthy,
    Unhealthy,
    Failed,
    #[default]
    Exited,
}

/// One that the host has made for a sandbox.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Signature {
    /// Seconds since 1970.
    pub time: u64,
    /// `commit` or `tag`.
    pub kind: String,
    /// A commit's tree, or what a tag points at.
    pub object: String,
    /// The first line of a commit's message, or a tag's name.
    pub title: String,
}

/// Something that the user should see to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Attention {
    pub kind: Concern,
    /// As `HOST:PORT`, for `refused` and `unreachable`.
    pub host: Option<String>,
    /// Its name, for `service`.
    #[serde(default)]
    pub service: Option<String>,
    pub detail: String,
}

impl Attention {
    pub fn new(kind: Concern, detail: impl Into<String>) -> Self {
        Self {
            kind,
            host: None,
            service: None,
            detail: detail.into(),
        }
    }

    pub(crate) fn out_of_memory() -> Self {
        Self::new(
            Concern::Memory,
            "the sandbox ran out of memory, and a process was killed; give it more with --memory",
        )
    }
}

/// The most pressing comes first.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Concern {
    Question,
    /// Its work is not all on the host.
    Sync,
    Disk,
    /// One has failed, or is unhealthy.
    Service,
    /// A process was killed for want of it.
    Memory,
    /// An API gives no answer.
    Unreachable,
    Conflict,
    Refused,
}
