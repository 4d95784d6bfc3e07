//! Keeps a sandbox from making the host sync without pause.

use std::time::{Duration, Instant};

/// Syncs may take this long before any must wait, which everyday work never reaches.
const BURST: Duration = Duration::from_secs(10);
/// Past that, a sync and its rest take this many times as long as the sync.
const STRETCH: u32 = 2;

pub(super) struct Pace {
    /// When the time that syncs have taken is made up for.
    even_at: Instant,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self { even_at: now }
    }

    pub(super) fn charge(&mut self, began: Instant, ended: Instant) {
        self.even_at = self.even_at.max(began) + (ended - began) * STRETCH;
    }

    /// How long the next sync must wait.
    pub(super) fn rest(&self, now: Instant) -> Duration {
        self.even_at.saturating_duration_since(now + BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rest that a hundred syncs of a second each are given, if they come `gap` seconds apart.
    fn rested(gap: u64) -> u64 {
        let (mut now, mut rested) = (Instant::now(), Duration::ZERO);
        let mut pace = Pace::new(now);
        for _ in 0..100 {
            let rest = pace.rest(now);
            let (began, ended) = (now + rest, now + rest + Duration::from_secs(1));
            pace.charge(began, ended);
            (now, rested) = (ended + Duration::from_secs(gap), rested + rest);
        }
        rested.as_secs()
    }

    #[test]
    fn only_syncs_that_never_pause_are_held_to_half_the_time() {
        assert_eq!((rested(0), rested(1)), (89, 0));
    }
}
