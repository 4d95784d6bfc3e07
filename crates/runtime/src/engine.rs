//! Container engines, driven through their own command lines, so that contexts, logins and
//! authorization plugins keep working.

mod apple;
mod build;
mod cli;
mod container;
mod limits;
mod runnable;

pub use self::build::describe_usual;
pub use self::cli::{Engine, Kind};
pub use self::container::{Container, Host, Mount};
pub use self::limits::Limits;
