//! What is stored about a sandbox, in a folder of its own.

mod events;
mod folder;
pub(crate) mod log;
mod packages;
mod rules;
pub(crate) mod steps;

pub(crate) use self::events::{Event, History, Line, Start};
pub use self::events::{State, Status};
pub use self::folder::Kept;
pub(crate) use self::folder::{Claim, Record, SandboxFolder};
pub(crate) use self::packages::Packages;
pub(crate) use self::rules::Rules;
