//! What a project's configuration asks the guest to arrange.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ProjectSetup {
    /// The image's account, by name or number, whose groups and home folder the commands take over.
    pub user: Option<String>,
    /// On top of the image's variables, and below the sandbox's own.
    pub env: Vec<(String, String)>,
    pub links: Vec<Link>,
    /// The mount points of volumes, which the engine makes as root.
    pub volumes: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub path: PathBuf,
    pub target: PathBuf,
    /// Whether what the image has at `path` gives way, as it would to a mount.
    pub replaces: bool,
}
