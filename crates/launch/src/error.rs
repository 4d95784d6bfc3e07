//! What can be wrong with the options themselves.

use std::path::PathBuf;

use cofferdam_diagnostic::Diagnose;
use cofferdam_spec::Name;

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("{} cannot be a workspace: {why}", path.display())]
    UnsafeWorkspace { path: PathBuf, why: String },
    #[error("{path:?} is not UTF-8, and an engine takes no other path")]
    NotText { path: PathBuf },
    #[error("refusing to mount {}: {why}", path.display())]
    UnsafeMount { path: PathBuf, why: String },
    #[error("{place}: `{name}` is not a variable's name")]
    BadVariable { place: String, name: String },
    #[error("cannot use {option} {spec}: {why}")]
    BadBridge {
        option: &'static str,
        spec: String,
        why: String,
    },
    #[error("with --net direct there is no broker to keep {name} on the host")]
    SecretWithoutBroker { name: String },
    #[error("with --net direct there is no broker to keep the stored login on the host")]
    LoginWithoutBroker,
    #[error("the sandbox {name} is running")]
    StillRunning { name: Name },
    #[error("{name} cannot be resumed: {why}")]
    NotResumable {
        name: Name,
        worktree: PathBuf,
        why: String,
    },
    #[error("the value of {variable} may be a secret, so {name} has not stored it")]
    ValueWithheld { name: Name, variable: String },
    #[error("{0}")]
    Usage(String),
    #[error("cannot use --registry {tool}: {why}")]
    Registry { tool: String, why: String },
    #[error("cannot use --repo {}: {why}", path.display())]
    BadRepository { path: PathBuf, why: String },
    #[error("no command is given, and no agent is stored")]
    NoCommand,
    #[error("--agent-version is given, but no agent")]
    VersionWithoutAgent,
    #[error("the agent's profile names the Feature `{feature}`: {reason}")]
    ProfileFeature { feature: String, reason: String },
}

impl Diagnose for LaunchError {
    fn code(&self) -> &'static str {
        match self {
            Self::UnsafeWorkspace { .. } | Self::NotText { .. } => "unsafe_workspace",
            Self::UnsafeMount { .. } => "unsafe_mount",
            Self::BadVariable { .. } => "bad_variable",
            Self::BadBridge { .. } => "bad_hook",
            Self::SecretWithoutBroker { .. } | Self::LoginWithoutBroker => "network_conflict",
            Self::StillRunning { .. } => "sandbox_busy",
            Self::NotResumable { .. } | Self::ValueWithheld { .. } => "not_resumable",
            Self::Usage(_) | Self::NoCommand => "bad_usage",
            Self::Registry { .. } => "bad_registry",
            Self::BadRepository { .. } => "bad_repository",
            Self::VersionWithoutAgent => "no_agent",
            Self::ProfileFeature { .. } => "invalid_profile",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::UnsafeWorkspace { .. } => "change to a project's folder, or name one with -C",
            Self::NotText { .. } => "rename the folder that has that byte in its name",
            Self::UnsafeMount { .. } => {
                "mount a narrower folder, by its real path, or add :ro if only writing is refused"
            }
            Self::BadVariable { .. } => {
                "a name has only letters, digits and `_`, and does not start with a digit"
            }
            Self::BadBridge { .. } => {
                "name each path once, in a folder that exists, outside the worktree and the writable mounts"
            }
            Self::SecretWithoutBroker { name } => {
                return format!("use another mode, or let it in with --env {name}");
            }
            Self::LoginWithoutBroker => "use another mode, or let a key in with --env",
            Self::StillRunning { name } => return format!("see it with `cofferdam attach {name}`"),
            Self::NotResumable { name, worktree, .. } => {
                return format!("repeat its `cofferdam run --name {name}` in {}; its history is kept", worktree.display());
            }
            Self::ValueWithheld { variable, .. } => {
                return format!("set that variable, or add --env {variable}=VALUE");
            }
            Self::Usage(_) => "see the options with `cofferdam run --help`",
            Self::NoCommand => "write `cofferdam run claude`, or `cofferdam run -- PROGRAM`. With --save, the agent is stored",
            Self::Registry { .. } => "set the tool up on the host, in your own settings, with an https URL for a login",
            Self::BadRepository { .. } => "name a checkout of another repository, outside this worktree",
            Self::VersionWithoutAgent => "name one with --agent NAME",
            Self::ProfileFeature { .. } => "write the profile's `feature` as for --feature",
        }
        .into()
    }
}
