//! The process that owns a running sandbox, its clients, and what is stored about a sandbox.
//!
//! A [supervisor](supervise) carries out a [`Plan`]. Commands reach the sandbox in a [`Session`],
//! and [`Sandboxes`] works on sandboxes from outside, whether they run or not.

mod bridge;
mod client;
mod console;
mod control;
mod copy;
mod disks;
mod egress;
mod error;
mod git;
mod journal;
mod manage;
mod off_loop;
mod plan;
mod services;
mod setup;
mod state;
mod supervisor;
mod transcript;

pub use bridge::{Bridges, HostCommand, Relayed, Way};
pub use client::{Captured, FalseStart, Outcome, Session, Supervision, Tell};
pub use control::Report;
pub use error::SandboxError;
pub use manage::{Leftover, Sandboxes};
pub use plan::{Network, Plan, Publish, SecretValues};
pub use state::{
    Attention, Concern, Kept, Port, ServiceState, ServiceStatus, Signature, State, Status, low_disk,
};
pub use supervisor::supervise;
pub use transcript::Transcript;
