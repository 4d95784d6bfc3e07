//! The one definition of the options: the flags, and from them the keys of `[run]` and its schema.
//! Each group turns into options that know no clap.

mod bridges;
mod given;
mod image;
mod limits;
mod network;
mod own;
mod project;
mod run;

pub(crate) use self::given::definition;
pub use self::given::{Given, summary};
pub use self::image::{BuildingFlags, ImageFlags, Style};
pub use self::network::parse_all;
pub use self::run::{RunFlags, VariableFlags};
