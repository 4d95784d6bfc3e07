//! The channel between supervisor and guest: many streams over one connection.
//!
//! Each stream starts with one [message](message) that says what it is for.

mod channel;
pub mod link;
pub mod message;
pub mod native;
mod network;
pub mod package;
mod project;
mod protocol;
pub mod service;
pub mod socket;
pub mod walls;

pub use channel::{Channel, Incoming, Side, Stream};
pub use network::{Network, NetworkCall, Route};
pub use project::{Link, ProjectSetup};
pub use protocol::*;
