//! What the guest is told where it makes the container itself, with no engine.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The guest's first argument. One of the verbs below follows.
pub const ROLE: &str = "native";
/// Then a container's folder, which holds [`BLUEPRINT`].
pub const START: &str = "start";
/// Then the process id of a guest, and the orders of [`crate::COVER_ROLE`].
pub const COVER: &str = "cover";
/// Each of these takes [`Ids`] as JSON, and a folder.
pub const UNPACK: &str = "unpack";
pub const PACK: &str = "pack";
pub const REMOVE: &str = "remove";
/// Inside a container. Then a folder, into which the tar on stdin goes.
pub const EXTRACT: &str = "extract";

pub const BLUEPRINT: &str = "blueprint.json";
/// In a container's folder: all that it has written.
pub const LAYER: &str = "layer";
/// In the same folder: copies of secrets, which go when the container ends.
pub const GIVEN: &str = "given";
/// Holds the guest's process id, while the folder is locked.
pub const PID_FILE: &str = "pid";
/// Begins the launcher's words where the kernel has refused it a user namespace.
pub const NO_NAMESPACE: &str = "cannot make a user namespace";
/// Begins them where a link has kept a mount from its place. A kept layer may hold that link.
pub const LINK_IN_THE_WAY: &str = "a link in the image or in the container is in the way of";

/// The ids of a user namespace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ids {
    /// The host's user is root, and each id stands for itself.
    All,
    /// The user's own stand for themselves, and 65,536 others come from these ranges.
    Subordinate {
        first_uid: u32,
        first_gid: u32,
        /// `newuidmap` and `newgidmap`.
        mappers: [PathBuf; 2],
    },
    /// The user's own, and no other.
    Own,
    /// The same, under the number 0. Changes of owner and of user succeed, and do nothing.
    OwnAsRoot,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Blueprint {
    pub ids: Ids,
    /// The lowest is first.
    pub layers: Vec<PathBuf>,
    /// A folder comes before what is mounted in it.
    pub shares: Vec<Share>,
    pub hostname: String,
    /// The image's, each as `NAME=VALUE`.
    pub env: Vec<String>,
    /// The guest's argument.
    pub transport: crate::Transport,
    pub capabilities: Vec<String>,
    pub may_gain_privileges: bool,
    pub calls: Vec<Calls>,
    pub processes: u64,
    pub shm_size: String,
    pub end: End,
    /// The state folder of its sandbox, if it has one.
    pub state: Option<PathBuf>,
}

/// What becomes of the container's layer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Kept,
    /// With the container's folder.
    Removed,
    /// It is to be an image's, so these paths are taken out of it.
    Without(Vec<PathBuf>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Share {
    pub source: Shared,
    pub target: PathBuf,
    pub read_only: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Shared {
    Host(PathBuf),
    /// A folder of the host's, made if need be. An empty one first gets what the image has there.
    Volume(PathBuf),
    /// With the kernel's options.
    Memory(Vec<String>),
}

/// System calls that are allowed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Calls {
    /// With spaces between.
    pub names: String,
    /// The place of an argument, and what it must be.
    pub only_if: Option<(u8, Argument)>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Argument {
    Is(u64),
    Below(u64),
    Above(u64),
    /// None of these bits is set.
    Without(u64),
}
