//! Container engines, driven through their own command lines, so that contexts, logins and
//! authorization plugins keep working.

mod apple;
mod cli;
mod container;
mod error;
mod limits;
mod runnable;

pub use cli::{Engine, Kind};
pub use container::{Container, Host, Mount};
pub use error::EngineError;
pub use limits::Limits;
