//! The time that a whole build may take.

use std::time::{Duration, Instant};

use cofferdam_diagnostic::Failure;

use crate::ImageError;

#[derive(Debug, Clone, Copy, Default)]
pub struct Budget {
    total: Duration,
    deadline: Option<Instant>,
}

impl Budget {
    /// It runs from now. Without a `total`, it never runs out.
    pub fn start(total: Option<Duration>) -> Self {
        let deadline = total.and_then(|total| Instant::now().checked_add(total));
        Self {
            total: total.unwrap_or_default(),
            deadline,
        }
    }

    pub fn deadline(self) -> Option<Instant> {
        self.deadline
    }

    pub fn remaining(self) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| {
            deadline.saturating_duration_since(Instant::now())
        })
    }

    pub(crate) fn spent(self, step: String, output: String) -> ImageError {
        ImageError::Timeout {
            seconds: self.total.as_secs(),
            step,
            output,
        }
    }

    /// Gives a step's failure as a timeout, if the time has run out.
    pub fn explain(self, step: &str, failure: Failure) -> Failure {
        if self.remaining().is_zero() {
            self.spent(step.to_owned(), failure.message).into()
        } else {
            failure
        }
    }
}
