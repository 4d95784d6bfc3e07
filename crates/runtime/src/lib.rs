//! What runs a sandbox, and what builds its image. No other crate knows an engine's name or flags.

pub mod builder;
mod engine;
mod error;

pub use builder::{BuildError, Builder};
pub use engine::describe_usual;
pub use engine::{Container, Engine, Host, Kind, Limits, Mount};
pub use error::EngineError;
