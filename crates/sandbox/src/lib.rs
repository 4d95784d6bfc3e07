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
mod host_command;
mod manage;
mod name {
    pub(crate) fn digest(bytes: &[u8]) -> String {
        cofferdam_store::digest(bytes, 12)
    }
}
pub mod network;
mod plan;
mod preparation;
mod profile;
mod prune;
mod relay;
mod settings;
mod state;
mod status;
mod supervisor;
mod text_file;

pub use client::{Captured, Outcome, Session, Supervision, last_output};
pub use cofferdam_broker::Rule;
pub use cofferdam_git::Workspace;
pub use cofferdam_spec::{Additions, Name, Step, When};
pub use cofferdam_store::Folders;
pub use cofferdam_wire::{GUEST_PATH, Job, Link, ProjectSetup, Transport};
pub use container::{HOME, OWN_FOLDER, Preview, preview};
pub use control::Report;
pub use error::SandboxError;
pub use git::WorktreeSettings;
pub use manage::{remove, stop, sync};
pub use network::{Network, NetworkRequest};
pub use plan::{HookRequest, Invocation, Launch, Plan, Request, Variable, read_allowlist, resolve};
pub use profile::{Profile, ProfileError, Purpose};
pub use prune::{Leftover, leftovers};
pub use settings::Settings;
pub use status::{State, Status, container_name, list, locate, names, status, wait};
pub use supervisor::supervise;
pub use text_file::read as read_text;
