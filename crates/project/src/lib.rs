//! A repository's own `devcontainer.json`, as untrusted input.
//!
//! A [`Project`] gives a base image, and an [`Environment`] that holds only what is harmless or
//! granted. Each module imports only those before it: `error`, `config`, `dockerfile`, `build`,
//! `compose`, `environment`, `packages`, `survey`, `project`.

mod build;
mod compose;
mod config;
mod dockerfile;
mod environment;
mod error;
mod packages;
mod project;
mod survey;

pub use build::{Languages, Outline};
pub use cofferdam_trust::{Privilege, Request};
pub use config::{Choices, ComposeChoices, Init, Locking};
pub use environment::Environment;
pub use error::ProjectError;
pub use project::{Agrees, Project};
pub use survey::Survey;
