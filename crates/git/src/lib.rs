//! A private git dir for the sandbox, kept in step with the host's repository.
//!
//! An [`IsolationPlan`] says what a sandbox works on. Preparing it gives its mounts and then an
//! [`Isolation`], which a [`Watcher`] syncs until the run ends. After a crash, [`recover`] does the
//! last sync.
//!
//! Each module imports only from those after it: `task`, `run`, `checkpoint`, `sync`, `summary`, `inspect`, `setup`,
//! `sides`, `objects`, `state`, `repo`, `refs`, `disk`, `retry`, `error`.

mod checkpoint;
mod disk;
mod error;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod inspect;
mod objects;
mod refs;
mod repo;
mod retry;
mod run;
mod setup;
mod sides;
mod state;
mod summary;
mod sync;
mod task;

pub use checkpoint::{Checkpoint, Checkpoints, Moment, Restored, unused};
pub use error::GitError;
pub use refs::decide::Reason;
pub use repo::credentials::holds_one as holds_credential;
pub use repo::hide::{Hiding, hidden_paths};
pub use repo::identity::lend_identity;
pub use repo::repository::Repository;
pub use repo::signer::{Signer, Unsigned};
pub use repo::workspace::Workspace;
pub use run::disposal::{check_disposable, has_run};
pub use run::isolation::{Isolation, Prepared};
pub use run::post::{Author, Breach};
pub use run::sentry::Keeper;
pub use run::stores::{recover, store_beside, stores_beside};
pub use run::undo::undo;
pub use run::unfinished::unfinished;
pub use run::watch::{Trigger, Watcher};
pub use setup::layout::IsolationPlan;
pub use setup::tracking::Tracking;
pub use sides::original::Original;
pub use summary::{Change, ParkedRef, Summary, Work};
pub use task::{ChangedFile, Diff, Landing, Merged, Method, Progress, Removed, Task, TaskError};
