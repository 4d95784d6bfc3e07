//! From a configuration to an image.

mod features;
mod image;
mod initialize;
mod named;
mod outline;
mod recipe;
mod sources;
mod versions;

pub(crate) use self::image::{LastImage, OwnImage};
pub(crate) use self::initialize::HostCommand;
pub(crate) use self::named::admit_named;
pub use self::outline::Outline;
pub(crate) use self::recipe::{top_recipe, warnings};
pub(crate) use self::sources::{Gatherer, Sources, ask_to_build};
pub use self::versions::Languages;
