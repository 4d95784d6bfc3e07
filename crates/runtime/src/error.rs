//! What can go wrong with an engine, and how to tell from its output.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use cofferdam_diagnostic::Diagnose;
use cofferdam_store::StoreError;
use cofferdam_wire::walls::Unfit;

use crate::kind::Kind;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("no container engine: {} is on PATH", wanted.map_or("neither docker nor podman".into(), |kind| format!("no {kind}")))]
    Missing { wanted: Option<Kind> },
    #[error("the engine `{name}` is not supported")]
    Unsupported { name: String },
    #[error("the engine `{kind}` cannot take {what}")]
    Lacks { kind: Kind, what: String },
    #[error("the engine `{name}` cannot take --copy")]
    CannotCopy { name: String },
    #[error("a sandbox whose workspace is copied cannot have {what}")]
    NotCopied { what: String },
    #[error("the native runtime cannot take {what}")]
    NotNative { what: String },
    #[error("{what} needs a second user id, and this account has no subordinate ids")]
    NeedsIds { what: &'static str },
    #[error(
        "the native runtime cannot enforce {flag} here, where no service manager gives this user a cgroup"
    )]
    NoCgroup { flag: &'static str },
    #[error("{why}")]
    NoNamespace { why: String, cure: String },
    #[error(transparent)]
    Depot(#[from] cofferdam_depot::DepotError),
    #[error(transparent)]
    Cluster(#[from] crate::cluster_error::ClusterError),
    #[error("cofferdam builds no images with the engine `{name}`")]
    CannotBuild { name: &'static str },
    #[error("cannot run {kind}: {source}")]
    Unrunnable { kind: Kind, source: io::Error },
    #[error("{kind} does not answer: {stderr}")]
    Down { kind: Kind, stderr: String },
    #[error("this user may not use {kind}'s socket: {stderr}")]
    Denied { kind: Kind, stderr: String },
    #[error("`{kind} {verb}` did not finish in {} s", deadline.as_secs())]
    Timeout {
        kind: Kind,
        verb: String,
        deadline: Duration,
    },
    #[error("`{kind} {verb}` failed: {stderr}")]
    Failed {
        kind: Kind,
        verb: String,
        stderr: String,
    },
    #[error("cannot find the image {reference}: {why}")]
    UnknownImage { reference: String, why: String },
    #[error("{kind} has no runtime named {name}")]
    UnknownRuntime { kind: Kind, name: String },
    #[error("{kind} cannot enforce {flag} on this machine, where it has no cgroup for that")]
    Unenforced { kind: Kind, flag: &'static str },
    #[error("`docker` leads to Podman's socket, and no `podman` on PATH can use that")]
    NeedsPodman,
    #[error(
        "engines cannot mount {path:?}: it is not UTF-8, holds a carriage return, or ends in a space"
    )]
    Unmountable { path: PathBuf },
    #[error("this runtime cannot add a mount to a running sandbox")]
    CannotCover,
    #[error("the sandbox did not start: {why}")]
    NotStarted { why: String },
    #[error("the sandbox did not start: {why}")]
    NotLaunched { why: String },
    #[error("the sandbox did not start: {why}")]
    LinkInTheWay { why: String },
    #[error("the container is not safe to run in: {why}")]
    WallMissing { why: String, is_spelling: bool },
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<Unfit> for EngineError {
    fn from(unfit: Unfit) -> Self {
        match unfit {
            Unfit::Wall { why, is_spelling } => Self::WallMissing { why, is_spelling },
            Unfit::Other(why) => Self::NotStarted { why },
        }
    }
}

impl EngineError {
    /// Names the cause of a failed command. Engines give one exit status for all of them.
    pub fn from_stderr(kind: Kind, verb: &str, stderr: &str) -> Self {
        const UNREACHED: [&str; 7] = [
            "ensure container system service has been started",
            "cannot connect to the docker daemon",
            "cannot connect to podman",
            "unable to connect to podman",
            "error during connect",
            "failed to connect to the docker api",
            "while trying to connect to the docker",
        ];
        let text = stderr.to_lowercase();
        let stderr = stderr.trim().to_owned();
        match (
            UNREACHED.iter().any(|phrase| text.contains(phrase)),
            text.contains("permission denied"),
        ) {
            (true, true) => Self::Denied { kind, stderr },
            (true, false) => Self::Down { kind, stderr },
            (false, _) => Self::Failed {
                kind,
                verb: verb.to_owned(),
                stderr,
            },
        }
    }

    /// Whether the engine answered that it has no such image or container.
    pub fn is_not_found(&self) -> bool {
        const PHRASES: [&str; 6] = [
            "no such image",
            "no such container",
            "no such object",
            "image not known",
            "image not found",
            "notfound: ",
        ];
        let Self::Failed { stderr, .. } = self else {
            return false;
        };
        let text = stderr.to_lowercase();
        PHRASES.iter().any(|phrase| text.contains(phrase))
    }

    /// Whether no engine could be asked at all.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Down { .. } | Self::Missing { .. })
    }

    pub(crate) fn is_name_taken(&self) -> bool {
        matches!(self, Self::Failed { stderr, .. } if stderr.contains("is already in use"))
    }
}

impl Diagnose for EngineError {
    fn code(&self) -> &'static str {
        match self {
            Self::CannotCover => "engine_lacks",
            Self::Missing { .. } | Self::Unrunnable { .. } | Self::NeedsPodman => "engine_missing",
            Self::Unsupported { .. }
            | Self::Lacks { .. }
            | Self::NotNative { .. }
            | Self::CannotCopy { .. }
            | Self::NotCopied { .. }
            | Self::NeedsIds { .. }
            | Self::CannotBuild { .. } => "engine_unsupported",
            Self::Down { .. } => "engine_down",
            Self::Denied { .. } => "engine_permission",
            Self::Timeout { .. } => "engine_timeout",
            Self::Failed { .. } => "engine_failed",
            Self::UnknownImage { .. } => "unknown_image",
            Self::Unenforced { .. } | Self::NoCgroup { .. } => "limit_unenforced",
            Self::NoNamespace { .. } => "no_user_namespace",
            Self::Depot(error) => error.code(),
            Self::Cluster(error) => error.code(),
            Self::UnknownRuntime { .. } => "unknown_runtime",
            Self::Unmountable { .. } => "bad_mount",
            Self::NotStarted { .. } | Self::NotLaunched { .. } | Self::LinkInTheWay { .. } => {
                "sandbox_not_started"
            }
            Self::WallMissing { .. } => "wall_missing",
            Self::Store(error) => error.code(),
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::CannotCover => "start the sandbox again".into(),
            Self::Missing { .. } | Self::Unrunnable { .. } => {
                "install Docker or Podman, and put its command on PATH".into()
            }
            Self::UnknownImage { .. } => "check its name, or log in to its registry".into(),
            Self::Unenforced { .. } => {
                "leave the option out, or switch the machine to cgroups v2, and delegate its controllers to a rootless engine's user".into()
            }
            Self::NeedsPodman => "install Podman's own command, in the version of its service".into(),
            Self::UnknownRuntime { kind, .. } => format!("install it, and register it with {kind}"),
            Self::Unmountable { .. } => "rename it".into(),
            Self::NotStarted { .. } => {
                "check the options, and that the image is for this machine's architecture; --dry-run shows the plan; if the engine cannot mount a socket, give --transport stdio".into()
            }
            Self::NotLaunched { .. } => {
                "check the options, which --dry-run shows; the native runtime needs Linux 5.12 or later, and a cache folder on a local disk".into()
            }
            Self::LinkInTheWay { .. } => {
                "try again, with the new container that the sandbox now gets; if that fails too, take the link out of the image or the worktree".into()
            }
            Self::WallMissing { is_spelling: true, .. } => {
                "keep the repository on a disk that tells such names apart, such as a case-sensitive volume".into()
            }
            Self::WallMissing { .. } => {
                "with an engine, update it, and look for a setting, plugin or wrapper that changes its options; --dry-run shows what was asked for".into()
            }
            Self::Store(error) => error.hint(),
            Self::Unsupported { .. } => "give --engine docker, podman, container, native or kubernetes".into(),
            Self::NoNamespace { cure, .. } => cure.clone(),
            Self::Depot(error) => error.hint(),
            Self::Cluster(error) => error.hint(),
            Self::NeedsIds { .. } => {
                "install newuidmap (the package uidmap), and run `sudo usermod --add-subuids 200000-265535 --add-subgids 200000-265535 $USER` with a range that is free".into()
            }
            Self::NoCgroup { .. } => "leave the option out, or run in a systemd session with cgroups v2".into(),
            Self::NotCopied { .. } => {
                "leave that out, or run on this machine without --copy; a mount with :ro is copied in".into()
            }
            Self::NotNative { .. } | Self::Lacks { .. } | Self::CannotCopy { .. } => "leave that out, or use Docker or Podman".into(),
            Self::CannotBuild { .. } => "build and push the image with Docker or Podman, and run it with --image".into(),
            Self::Down { kind: Kind::Apple, .. } => "start it with `container system start`".into(),
            Self::Down { kind: Kind::Docker, .. } => {
                "start Docker (`sudo systemctl start docker`, or Docker Desktop), or correct DOCKER_HOST; on Linux, --engine native needs no engine".into()
            }
            Self::Down { kind: Kind::Podman, .. } => {
                "start Podman (`podman machine start`), or correct CONTAINER_HOST; on Linux, --engine native needs no engine".into()
            }
            Self::Denied { .. } => {
                "join the socket's group (`sudo usermod -aG docker $USER`, then log in again), or use a rootless engine"
                    .into()
            }
            Self::Timeout { kind: Kind::Apple, .. } | Self::Failed { kind: Kind::Apple, .. } => {
                "check `container system status`, then try again".into()
            }
            Self::Timeout { kind, .. } | Self::Failed { kind, .. } => {
                format!("check that `{kind} info` answers and reports no fault, then try again")
            }
        }
    }
}
