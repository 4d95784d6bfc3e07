//! One run of a sandbox on a workspace: its start, its live sync, its end and its recovery.

mod events;
pub(crate) mod isolation;
mod pace;
mod record;
pub(crate) mod watch;
