//! Keeps a sandbox's copies of the host's folders in step, where it cannot mount them.
//!
//! A [`Layout`] turns the plan's mounts into trees, and a [`Carrier`] carries their changes. The
//! private git dir is one such tree, so git's own sync reads it as if it were mounted. All that
//! comes back is hostile.

mod carrier;
mod content;
mod drafts;
mod inward;
mod layout;
mod ledger;
mod outward;
mod rules;
mod session;
mod tree;

pub use carrier::{Carrier, Dial, Scope};
pub use layout::{Layout, Worktree};
pub use session::Watch;
