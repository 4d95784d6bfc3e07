//! Composes an image from a base and Features. It plans the steps, and a runtime's builder runs
//! them.

mod budget;
mod catalog;
mod choice;
mod composer;
mod concern;
mod diagnosis;
mod downloads;
mod error;
mod feature;
mod images;
mod names;
mod plan;
mod preview;
mod progress;
mod pruner;
mod push;
mod recipe;
mod records;
mod settings;
mod toolchain;

pub use budget::Budget;
pub use catalog::{NO_TOOLCHAIN, Selection};
pub use cofferdam_runtime::builder::{Image, Secret};
pub use composer::{Built, Composer};
pub use concern::Concern;
pub use diagnosis::StrictRefusal;
pub use error::ImageError;
pub use feature::{Feature, METADATA_FILE, check_script};
pub use preview::Preview;
pub use progress::Event;
pub use pruner::Pruner;
pub use push::Pushed;
pub use recipe::{Base, DEFAULT_BASE, DockerfileBase, Recipe};
pub use settings::Settings;
pub use toolchain::{Asked, Hint, Language, TOOLCHAINS, languages};
