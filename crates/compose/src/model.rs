//! What Compose files describe, once they are merged. Nothing in it has been judged.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stack {
    /// Those of every profile. Each name that one refers to is here, and `depends_on` has no circle.
    pub services: IndexMap<String, Service>,
    /// `COMPOSE_PROFILES` of the `.env` file.
    pub profiles: Vec<String>,
    /// Whether that file could change anything.
    pub needs_dotenv: bool,
    /// What the files ask for outside any service, and has no effect. Each is a whole sentence.
    pub unsupported: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Service {
    pub image: Option<String>,
    pub build: Option<Build>,
    pub entrypoint: Option<Vec<String>>,
    pub command: Option<Vec<String>>,
    /// With those of `env_file` beneath. A name that has no value is left out.
    pub environment: IndexMap<String, String>,
    pub user: Option<String>,
    pub working_dir: Option<String>,
    pub hostname: Option<String>,
    /// Of `volumes`, `tmpfs`, `configs` and `secrets`. Each has a target of its own.
    pub mounts: Vec<Mount>,
    /// TCP alone. A range gives one for each port.
    pub ports: Vec<Port>,
    /// With what `links` and `network_mode` imply.
    pub depends_on: IndexMap<String, Dependency>,
    pub healthcheck: Healthcheck,
    pub network: Network,
    pub profiles: Vec<String>,
    pub restart: Restart,
    pub stop_signal: Option<String>,
    pub stop_grace_period: Option<Duration>,
    /// Limits and privileges, each as the flag of `docker run` that means the same, and its value.
    pub flags: Vec<(&'static str, Option<String>)>,
    /// As [`Stack::unsupported`].
    pub unsupported: Vec<String>,
}

/// Paths are absolute, and have no `..`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Build {
    pub context: PathBuf,
    pub dockerfile: PathBuf,
    pub target: Option<String>,
    pub args: IndexMap<String, String>,
    pub cache_from: Vec<String>,
    /// Its other keys, each as `--FLAG=VALUE` of `docker build`.
    pub options: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Mount {
    pub source: Source,
    /// Absolute.
    pub target: PathBuf,
    pub read_only: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    /// Absolute with no `..`, or else it starts with `~`.
    Bind(PathBuf),
    /// By its key under `volumes`.
    Volume(String),
    /// An `external` volume, by the engine's name for it.
    External(String),
    Anonymous,
    /// With the kernel's options, such as `size=1m`.
    Tmpfs(Vec<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Port {
    pub target: u16,
    pub published: Option<u16>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dependency {
    pub condition: Condition,
    pub required: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Started,
    Healthy,
    Completed,
}

/// What is `None` is the image's.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Healthcheck {
    /// It starts with `CMD`, `CMD-SHELL` or `NONE`, as in an image.
    pub test: Option<Vec<String>>,
    pub interval: Option<Duration>,
    pub timeout: Option<Duration>,
    pub start_period: Option<Duration>,
    pub retries: Option<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Network {
    /// By their keys under `networks`. It is never empty.
    Joined(IndexMap<String, Membership>),
    /// `service:NAME`.
    Of(String),
    Host,
    None,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Membership {
    /// With its `container_name`, its `hostname`, and the names that others' `links` give it.
    pub aliases: Vec<String>,
    pub is_internal: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Restart {
    #[default]
    Never,
    OnFailure,
    Always,
}

impl Default for Network {
    fn default() -> Self {
        Self::Joined([("default".into(), Membership::default())].into())
    }
}
