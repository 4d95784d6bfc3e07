//! Agents as data: one TOML file each. No Rust code knows one by name.

mod access;
mod copied;
mod document;
mod error;
mod home;
mod login;
mod placed;
mod profile;
mod setup;

pub use error::ProfileError;
pub use home::{HomeFile, write_home};
pub use login::StoredLogin;
pub use placed::withdraw;
pub use profile::Profile;
pub use setup::{AgentSetup, LOGIN_FOLDER, Purpose};
