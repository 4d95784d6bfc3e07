//! What is stored about a sandbox, in a folder of its own.

mod disk;
mod events;
mod folder;
pub(crate) mod log;
mod packages;
mod ports;
mod rules;
mod status;
pub(crate) mod steps;

pub use self::disk::low_disk;
pub(crate) use self::events::{Event, History, Line, MAX_SIGNATURES, Start};
pub use self::folder::Kept;
pub(crate) use self::folder::{Claim, Record, SandboxFolder};
pub(crate) use self::packages::Packages;
pub(crate) use self::ports::Ports;
pub(crate) use self::rules::Rules;
pub(crate) use self::status::OWN_FAILURE;
pub use self::status::{
    Attention, Concern, Port, ServiceState, ServiceStatus, Signature, State, Status,
};
