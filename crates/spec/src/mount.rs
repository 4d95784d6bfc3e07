//! What a sandbox finds at a path, beside its image.

use std::path::{Path, PathBuf};

pub use cofferdam_wire::OWN_FOLDER;
use serde::{Deserialize, Serialize};

pub const HOME: &str = "/home/agent";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Mount {
    #[serde(flatten)]
    pub content: Content,
    pub target: PathBuf,
    pub role: Role,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Content {
    Bind {
        source: PathBuf,
        read_only: bool,
    },
    /// An empty folder over what is there.
    Hide,
    /// Storage of the runtime's. One with no name goes with its container.
    Volume {
        name: String,
        read_only: bool,
        /// As the project wrote them.
        options: Vec<String>,
    },
    /// A folder in memory.
    Tmpfs {
        read_only: bool,
        /// As the project wrote them.
        options: Vec<String>,
    },
}

/// Why it is there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The guest, or its channel.
    Guest,
    Home,
    Workspace,
    /// From `--mount`.
    User,
    Project,
    /// The workspace or a part of it, under a second path.
    View,
    /// A folder of the workspace that is the sandbox's own.
    Private,
    /// Keeps what is mounted read-only so under another of its paths.
    Alias,
    /// The private git dir, and the guards and masks of the workspace.
    Git,
    Cache,
    Login,
    Relay,
    HostCommand,
}

impl Mount {
    pub fn writable(role: Role, source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self {
            content: Content::Bind {
                source: source.into(),
                read_only: false,
            },
            target: target.into(),
            role,
        }
    }

    pub fn read_only(role: Role, source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self {
            content: Content::Bind {
                source: source.into(),
                read_only: true,
            },
            target: target.into(),
            role,
        }
    }

    /// Whether the user or the project chose it.
    pub fn is_requested(&self) -> bool {
        matches!(self.role, Role::User | Role::Project)
    }

    /// Whether it shows or hides a path of the host's, and is not the guest's own.
    pub fn is_copyable(&self) -> bool {
        self.role != Role::Guest && matches!(self.content, Content::Bind { .. } | Content::Hide)
    }

    /// The host's path, and whether it is read-only.
    pub fn bind(&self) -> Option<(&Path, bool)> {
        match &self.content {
            Content::Bind { source, read_only } => Some((source, *read_only)),
            _ => None,
        }
    }

    /// The host's path, if the sandbox can change it through this mount.
    pub fn writable_source(&self) -> Option<&Path> {
        self.bind()
            .filter(|(_, read_only)| !read_only)
            .map(|(source, _)| source)
    }
}
