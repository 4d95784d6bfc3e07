//! One run of a sandbox on a workspace: its start, its live sync, its end and its recovery.

pub(crate) mod disposal;
mod events;
pub(crate) mod isolation;
mod pace;
pub(crate) mod post;
mod record;
pub(crate) mod sentry;
pub(crate) mod stores;
pub(crate) mod undo;
pub(crate) mod unfinished;
pub(crate) mod watch;
