//! What the library exports. All of it stays compatible.

pub(crate) mod error;
pub(crate) mod image;
pub(crate) mod sandbox;
pub(crate) mod task;

use std::sync::{Mutex, PoisonError};

use cofferdam_diagnostic::Failure;
use cofferdam_launch::{Observer, User};

/// Of what the steps before a command print, this much is kept.
const STEP_OUTPUT_LIMIT: usize = 1 << 20;

/// Keeps what a use case tells, since a library prints nothing.
#[derive(Default)]
struct Kept {
    notices: Mutex<Vec<String>>,
    step_output: Mutex<Vec<u8>>,
}

impl Observer for Kept {
    fn notice(&self, text: &str) {
        self.notices
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(text.to_owned());
    }

    fn step_output(&self, bytes: &[u8]) {
        let mut kept = self
            .step_output
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        kept.extend(bytes);
        let excess = kept.len().saturating_sub(STEP_OUTPUT_LIMIT);
        kept.drain(..excess);
    }
}

fn as_user<T>(
    engine: Option<&str>,
    kept: &Kept,
    work: impl FnOnce(&User<'_>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let usual = std::env::var("COFFERDAM_ENGINE").ok();
    work(&User::current(engine.or(usual.as_deref()), kept)?)
}
