//! Composes an image from a base and Features, by a generated Dockerfile and the engine's own build command.

mod budget;
mod builder;
mod catalog;
mod concern;
mod error;
mod feature;
mod plan;
mod progress;
mod recipe;

pub use budget::Budget;
pub use builder::{Builder, Built, Preview, Pushed, Secret, Settings};
pub use catalog::{Selection, TOOLCHAINS};
pub use concern::Concern;
pub use error::ImageError;
pub use feature::{Feature, METADATA_FILE, check_script};
pub use plan::{OWNER_LABEL, REPOSITORY};
pub use progress::Event;
pub use recipe::{Base, DEFAULT_BASE, DockerfileBase, Recipe};
