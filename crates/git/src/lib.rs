//! A private git dir for the sandbox, kept in step with the host's repository.
//!
//! An [`IsolationPlan`] says what a sandbox works on. Preparing it gives its mounts and then an [`Isolation`],
//! which a [`Watcher`] syncs until the run ends. After a crash, [`recover`] does the last sync.

mod command;
mod config;
mod confined;
mod decide;
mod disarm;
mod error;
mod files;
mod guards;
mod hide;
mod host;
mod identity;
mod index;
mod isolation;
mod layout;
mod ledger;
mod lfs;
mod mirror;
mod names;
mod packed;
mod pin;
mod private;
mod quarantine;
mod refs;
mod repository;
mod seed;
mod summary;
mod survey;
mod watch;
mod workspace;
mod worktree;

pub use decide::Reason;
pub use error::GitError;
pub use hide::{check_patterns, hidden_paths};
pub use identity::lend_identity;
pub use isolation::{Isolation, Prepared, check_disposable, recover};
pub use layout::IsolationPlan;
pub use repository::Repository;
pub use summary::{Change, ParkedRef, Summary, Work};
pub use watch::{Trigger, Watcher};
pub use workspace::Workspace;
