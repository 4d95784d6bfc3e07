//! Agents as data: one TOML file each. No Rust code knows one by name.

mod access;
mod commands;
mod copied;
mod document;
mod error;
mod home;
mod imports;
mod login;
mod mcp;
mod placed;
mod profile;
mod rendering;
mod setup;

pub use commands::Need;
pub use copied::dotfiles;
pub use error::ProfileError;
pub use home::{HomeFile, write_home};
pub use login::StoredLogin;
pub use placed::withdraw;
pub use profile::Profile;
pub use setup::{AgentSetup, Asked, LOGIN_FOLDER, Purpose};
