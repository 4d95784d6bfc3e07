//! The channel between supervisor and guest: many streams over one connection.
//!
//! Each stream starts with one [message](message) that says what it is for.

mod channel;
mod furnishing;
pub mod message;
mod network;
mod protocol;

pub use channel::{Channel, Incoming, Side, Stream};
pub use furnishing::{Furnishing, Link};
pub use network::{Network, NetworkCall, Route};
pub use protocol::*;
