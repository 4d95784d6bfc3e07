//! The use cases. Options are resolved once into settings, those are planned with no effects, and
//! only then is anything built or started. The command and the library's facade both come through
//! here.

mod briefing;
mod build;
mod config;
mod error;
pub mod flags;
mod image;
mod init;
mod memo;
mod mounts;
mod options;
mod overview;
mod plan;
mod registries;
mod resume;
mod run;
mod settings;
mod sources;
mod task;
mod told;
mod user;

pub use build::{BuildOptions, BuildOutcome, build, preview_build};
pub use config::{Config, Setting, save_options, save_rules, settings};
pub use error::LaunchError;
pub use init::{Initialised, init};
pub use options::{
    BridgeOptions, Command, ConfigChoice, ImageOptions, NetworkOptions, OwnOptions, RunOptions,
    Tool, Variable, VariableOptions, read_allowlist,
};
pub use overview::{Work, overview};
pub use resume::{resumable, resume};
pub use run::{Preview, Ready, launch, log_in, prepare, preview};
pub use task::{Naming, Task};
pub use user::{Observer, User};
