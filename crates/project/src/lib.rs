//! A repository's own `devcontainer.json`, as untrusted input.
//!
//! A [`Project`] gives a base image, and an [`Environment`] that holds only what is harmless or granted.

mod approval;
mod choices;
mod context;
mod dockerfile;
mod environment;
mod error;
mod gather;
mod graph;
mod image;
mod init;
mod initialize;
mod inputs;
mod location;
mod named;
mod outcome;
mod outline;
mod patterns;
mod project;
mod stored;
mod survey;
mod trust;

pub use choices::{Choices, Locking};
pub use environment::Environment;
pub use error::ProjectError;
pub use init::init;
pub use outline::Outline;
pub use project::Project;
pub use survey::Survey;
pub use trust::{Privilege, Request};
