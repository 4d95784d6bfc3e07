//! When to try again what has failed, or to repeat what is costly.

use std::time::Instant;

/// A git may have been killed, so this many failures cost no pause.
const FREE_FAILURES: u32 = 2;

#[derive(Debug, Default)]
pub(crate) struct Retry {
    failures: u32,
    not_before: Option<Instant>,
}

impl Retry {
    pub(crate) fn is_due(&self) -> bool {
        self.not_before.is_none_or(|time| Instant::now() >= time)
    }

    /// Each pause is twice the last, as a multiple of what the attempt took.
    pub(crate) fn failed(&mut self, began: Instant) {
        self.failures += 1;
        if let Some(count @ 1..) = self.failures.checked_sub(FREE_FAILURES) {
            self.pause(began, 1 << count.min(10));
        }
    }

    pub(crate) fn pause(&mut self, began: Instant, times: u32) {
        self.not_before = Some(Instant::now() + began.elapsed() * times);
    }
}
