//! The groups of flags that verbs share. Each turns into options that know no clap.

mod bridges;
mod image;
mod limits;
mod network;
mod project;
mod run;

pub(crate) use self::image::{BuildingFlags, ImageFlags};
pub(crate) use self::network::parse_all;
pub(crate) use self::run::{RunFlags, VariableFlags};
