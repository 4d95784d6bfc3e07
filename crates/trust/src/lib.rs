//! What the user has granted a repository, and what a sandbox may have changed in it.

mod approval;
mod content;
mod error;
mod grants;
mod inputs;
mod request;
mod stored;
mod writes;

pub use approval::Approval;
pub use content::open_regular;
pub use error::TrustError;
pub use grants::{GrantFile, Grants, Judge};
pub use inputs::Inputs;
pub use request::{Privilege, Request};
pub use writes::{WritePeriod, note_copy, note_landing};
