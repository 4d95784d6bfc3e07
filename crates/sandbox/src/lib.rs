//! Plans a contained launch, and supervises it.

mod profile;

pub use profile::{Profile, ProfileError};
