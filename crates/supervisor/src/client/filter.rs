//! Keeps a sandbox's output from acting on the host through its terminal.

mod pieces;
mod rules;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use self::pieces::Cutter;
use self::rules::Verdict;

/// How long after a key a copy counts as asked for.
const COPY_WINDOW: Duration = Duration::from_secs(1);

/// When the user last pressed a key, unless a copy has answered it.
#[derive(Default, Clone)]
pub(super) struct LastKey(Arc<Mutex<Option<Instant>>>);

impl LastKey {
    fn replace(&self, with: Option<Instant>) -> Option<Instant> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut last, with)
    }
}

/// For one stream.
#[derive(Default)]
pub(super) struct Filter {
    cutter: Cutter,
    last_key: LastKey,
}

impl Filter {
    pub(super) fn new(last_key: LastKey) -> Self {
        Self {
            cutter: Cutter::default(),
            last_key,
        }
    }

    /// What to show of this output. It never ends within a sequence.
    pub(super) fn output(&mut self, bytes: &[u8], now: Instant) -> String {
        let mut shown = String::with_capacity(bytes.len());
        self.cutter.feed(bytes, |piece| {
            let passes = match rules::judge(piece) {
                Verdict::Pass => true,
                Verdict::Drop => false,
                Verdict::Copy => (self.last_key.replace(None))
                    .is_some_and(|key| now.duration_since(key) < COPY_WINDOW),
            };
            if passes {
                piece.write(&mut shown);
            }
        });
        shown
    }

    /// Looks for the user's keys in what the terminal sends.
    pub(super) fn note_input(&mut self, bytes: &[u8], now: Instant) {
        let mut pressed = false;
        self.cutter
            .feed(bytes, |piece| pressed |= rules::is_from_user(piece));
        if pressed {
            self.last_key.replace(Some(now));
        }
    }
}

#[cfg(test)]
mod tests;
