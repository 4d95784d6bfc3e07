//! What a project can ask for.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Privilege {
    HostCommand,
    Privileged,
    Capability,
    SecurityOption,
    Device,
    HostNamespace,
    HostMount,
    EngineSocket,
    SharedVolume,
    HostVariable,
    HostFile,
    RunArgument,
    BuildOption,
    Sudo,
    RootEntrypoint,
    Network,
    Build,
    HostPort,
    PackageSource,
    RootCommand,
    NestedEngine,
    PodImage,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Request {
    /// Changes with any change to what is asked.
    pub id: String,
    pub kind: Privilege,
    /// As it was written, so it never holds a host variable's value.
    pub what: String,
    pub origins: Vec<String>,
    pub granted: bool,
    #[serde(skip)]
    pub(crate) key: String,
}

impl Privilege {
    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// What the user gives up by granting it.
    pub fn risk(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        const WEAKER: &str = "It weakens the wall between the container and this machine.";
        const UNKNOWN: &str = "It goes to the engine as written, and is not known to be safe.";
        const AS_ROOT: &str = "It runs as the container's root, and so does any script of the worktree that it calls. Without the grant it runs as you.";
        match self {
            Self::HostCommand => (
                "host command",
                "It runs on this machine, as you. The grant lapses when the configuration's folder changes, but it \
                 cannot cover files elsewhere in the worktree that the command runs or reads. An agent can edit those.",
            ),
            Self::Privileged => (
                "privileged mode",
                "Root in the container becomes root on this machine.",
            ),
            Self::Capability => ("capability", WEAKER),
            Self::SecurityOption => ("security option", WEAKER),
            Self::HostNamespace => ("host namespace", WEAKER),
            Self::Device => ("device", "The agent can use this device and its driver."),
            Self::HostMount => (
                "host mount",
                "The agent can read this path, and write it unless it is read-only.",
            ),
            Self::EngineSocket => (
                "engine socket",
                "The agent can take over this machine through it.",
            ),
            Self::SharedVolume => (
                "shared volume",
                "The agent can read and change what other projects keep in it.",
            ),
            Self::HostVariable => (
                "host variable",
                "The agent can read its value. `--secret` keeps a value outside.",
            ),
            Self::HostFile => (
                "host file",
                "What it holds reaches the image or the sandbox.",
            ),
            Self::RunArgument => ("run argument", UNKNOWN),
            Self::BuildOption => ("build option", UNKNOWN),
            Self::Sudo => (
                "sudo",
                "Every command in the sandbox can become the container's root, not only this one.",
            ),
            Self::RootEntrypoint => ("entrypoint as root", AS_ROOT),
            Self::RootCommand => ("command as root", AS_ROOT),
            Self::NestedEngine => (
                "private engine",
                "The agent gets a Docker engine of its own, with no privilege. It can then use the kernel's user namespaces.",
            ),
            Self::PodImage => (
                "image in a pod",
                "A pod's own image starts the program that closes its network. A hostile one could leave that open.",
            ),
            Self::Build => (
                "build",
                "Its steps run on the engine's network, from where they can reach this machine and its networks.",
            ),
            Self::HostPort => (
                "host port",
                "What a program on this machine sends to that port of localhost goes to the sandbox.",
            ),
            Self::PackageSource => (
                "package source",
                "The agent can read from that host, which sees each URL that it asks for.",
            ),
            Self::Network => (
                "network rule",
                "The agent can connect there, and send what it likes.",
            ),
        }
    }
}
