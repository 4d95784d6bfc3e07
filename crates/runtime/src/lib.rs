//! What runs a sandbox, and what builds its image. No other crate knows an engine's name or flags.

mod attached;
pub mod builder;
mod choice;
mod cluster_error;
mod engine;
mod error;
mod far;
mod first_process;
pub mod guest;
mod kind;
mod kubernetes;
mod native;
mod plain;
mod rights;
mod runtime;
mod seccomp;

pub use attached::{Attached, Exit, Started};
pub use builder::{BuildError, Builder};
pub use choice::{NAMES, connect, find, name_schema, names_cluster};
pub use cluster_error::ClusterError;
pub use engine::describe_usual;
pub use error::EngineError;
pub use first_process::FirstProcess;
pub use plain::Plain;
pub use runtime::{Connect, Cover, Description, Endpoint, Pending, Runtime, Sharing};
