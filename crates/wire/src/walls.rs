//! What the guest must find around it before it runs a command. The default asks for nothing.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Walls {
    pub mounts: Vec<MountWall>,
    /// No link but the loopback.
    pub offline: bool,
    /// The guest is PID 1, so it sees no other process, and its end is everyone's.
    pub first_process: bool,
    /// The most that the guest may have, by names such as `CHOWN`.
    pub capabilities: Option<Vec<String>>,
    /// `/proc/sys` and `/sys` are read-only.
    pub fixed_kernel: bool,
    /// The engine has added no socket and no disk of its own accord.
    pub nothing_added: bool,
    /// Such a kernel is limited from outside, and its settings are the sandbox's own.
    pub own_kernel: bool,
    /// Where the host has one. With the same id, the container runs on the host's kernel.
    pub host_boot: Option<String>,
    /// Those of the host's that the container must not share, each as `KIND:[NUMBER]`.
    pub host_namespaces: Vec<String>,
    /// In bytes, swap included.
    pub memory: Option<Cap>,
    pub processes: Option<Cap>,
    /// In thousandths of a processor.
    pub cpus: Option<Cap>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MountWall {
    pub target: PathBuf,
    pub read_only: bool,
    pub empty: bool,
    /// That of the host's file, where a sandbox could have put a link on the way to it.
    pub inode: Option<u64>,
    /// Paths that lead to the same place if the host's disk takes two spellings for one name.
    pub spellings: Vec<Spelling>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spelling {
    pub path: PathBuf,
    /// The start of the path, up to the one name that is spelt otherwise.
    pub changed: PathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cap {
    pub most: u64,
    /// Nobody asked for it, so a sandbox may run without it.
    pub is_default: bool,
}

/// The answer to a set-up. The lines are notices.
pub type SetupAnswer = Result<Vec<String>, Unfit>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Unfit {
    /// The container is not as the engine was told to make it.
    Wall {
        why: String,
        is_spelling: bool,
    },
    Other(String),
}

/// The id of this kernel's boot, on Linux.
pub fn boot_id() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

/// This process's namespace of a kind such as `net`, on Linux.
pub fn namespace(kind: &str) -> Option<String> {
    let link = std::fs::read_link(format!("/proc/self/ns/{kind}")).ok()?;
    link.into_os_string().into_string().ok()
}
