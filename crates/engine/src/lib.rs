//! Container engines, driven through their own command lines, so that contexts, logins and
//! authorization plugins keep working.

mod cli;
mod error;

pub use cli::{Engine, Kind};
pub use error::EngineError;
