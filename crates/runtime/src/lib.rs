//! What runs a sandbox, and what builds its image. No other crate knows an engine's name or flags.

mod engine;
mod error;

pub use engine::{Container, Engine, Host, Kind, Limits, Mount};
pub use error::EngineError;
