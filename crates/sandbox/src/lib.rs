//! Plans a contained launch, and supervises it.
//!
//! [`resolve`] turns a request into a [`Plan`]. A [supervisor](supervise) process carries the plan
//! out, and commands reach the sandbox as its [clients](Session).

mod client;
mod container;
mod control;
mod error;
mod git;
mod guest_binary;
mod link;
mod manage;
mod name;
pub mod network;
mod plan;
mod profile;
mod settings;
mod state;
mod supervisor;
mod text_file;

pub use client::{Outcome, Session};
pub use cofferdam_wire::{Job, Transport};
pub use container::{Preview, preview};
pub use control::Report;
pub use error::SandboxError;
pub use manage::{remove, sync};
pub use name::Name;
pub use network::{Network, NetworkRequest};
pub use plan::{Folders, Invocation, Launch, Plan, Request, Variable, Workspace, resolve};
pub use profile::{Profile, ProfileError};
pub use settings::Settings;
pub use supervisor::supervise;
