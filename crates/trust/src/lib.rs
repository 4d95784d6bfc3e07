//! What the user has granted a repository, and what a sandbox may have changed in it.

mod period;

pub use period::{Exposure, WritePeriod};
