//! The containers beside a sandbox's own.

use std::path::PathBuf;
use std::time::Duration;

use cofferdam_store::{Folders, digest};
use cofferdam_wire::Signal;
use cofferdam_wire::service::Part;
use serde::{Deserialize, Serialize};

use crate::{Limits, Mount, Name};

/// A container of a sandbox, by number: the sandbox's own, and then each service in order.
pub type Member = usize;
pub const MAIN: Member = 0;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    pub side: Side,
    pub image: String,
    pub command: Vec<String>,
    pub workdir: PathBuf,
    pub env: Vec<(String, String)>,
    /// Not merged yet.
    pub mounts: Vec<Mount>,
    pub limits: Limits,
    pub wiring: Wiring,
    /// Whether it may use the broker.
    pub is_online: bool,
    pub health: Option<Health>,
    /// What its command waits for.
    pub after: Vec<Awaited>,
    pub restart: Restart,
    pub stop_signal: Signal,
    pub stop_grace: Duration,
}

/// What a runtime must know of a container that is not the sandbox's own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Side {
    pub name: String,
    pub hostname: String,
    pub part: Part,
}

/// Which of the others a container reaches.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wiring {
    /// On any port. With none, it has no link to them.
    pub names: Vec<(String, Member)>,
    pub borrows: Vec<Borrow>,
}

/// Ports of another container that appear on the loopback, while something listens on them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Borrow {
    pub from: Member,
    /// The port here, and the one there. Without them it is all, under their own numbers.
    pub port: Option<(u16, u16)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    pub command: Vec<String>,
    pub interval: Duration,
    pub timeout: Duration,
    /// How long a start may take.
    pub patience: Duration,
    /// So many failures in a row make it unhealthy later.
    pub retries: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Awaited {
    pub member: Member,
    pub until: Until,
    /// Whether the one who waits fails with it.
    pub is_required: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Until {
    Started,
    /// Or started, if it has no check.
    Healthy,
    Completed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Restart {
    Never,
    OnFailure,
    Always,
}

/// A sandbox's services, and how its own container stands to them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Services {
    pub all: Vec<Service>,
    pub wiring: Wiring,
    /// What the user's commands wait for.
    pub after: Vec<Awaited>,
}

/// The start of the name of each volume that belongs to one of this user's sandboxes.
pub fn volumes_of_user(folders: &Folders) -> String {
    let place = folders.sandboxes();
    format!(
        "cofferdam-{}-",
        digest(place.as_os_str().as_encoded_bytes(), 8)
    )
}

/// The same for one sandbox. No sandbox's name has two dots in a row.
pub fn volumes_of(folders: &Folders, sandbox: &Name) -> String {
    format!("{}{sandbox}..", volumes_of_user(folders))
}
