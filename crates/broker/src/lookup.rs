//! Shares name lookups among connections.
//!
//! A package manager opens hundreds at once, and a resolver drops questions long before that.
//! Only the answer is kept, never a verdict: each connection judges the addresses that it dials.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{OnceCell, Semaphore};
use tokio::time::{Instant, sleep};

use crate::dial::Dialler;

/// The system's resolver does not pass on how long a record lasts, so this is shorter than most.
const ANSWER_LASTS: Duration = Duration::from_secs(10);
const FAILURE_LASTS: Duration = Duration::from_secs(1);
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];
/// Each takes a thread.
const AT_ONCE: usize = 16;
/// Beyond this, a name is kept only while a connection waits for it.
const MAX_NAMES: usize = 1024;

pub(crate) type Addresses = Result<Vec<IpAddr>, Arc<io::Error>>;

/// Whether to ask again after a failure that may pass.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Effort {
    Once,
    Retried,
}

struct Answer {
    addresses: Addresses,
    expires: Instant,
}

/// Empty while the lookup is under way.
type Entry = Arc<OnceCell<Answer>>;

pub(crate) struct Lookups {
    dialler: Arc<dyn Dialler>,
    entries: Mutex<HashMap<(String, Effort), Entry>>,
    turns: Arc<Semaphore>,
}

impl Lookups {
    pub(crate) fn new(dialler: Arc<dyn Dialler>) -> Self {
        Self {
            dialler,
            entries: Mutex::default(),
            turns: Arc::new(Semaphore::new(AT_ONCE)),
        }
    }

    pub(crate) async fn find(&self, name: &str, effort: Effort) -> Addresses {
        let entry = self.entry(name, effort);
        entry
            .get_or_init(|| self.answer(name, effort))
            .await
            .addresses
            .clone()
    }

    fn entry(&self, name: &str, effort: Effort) -> Entry {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        if entries.len() >= MAX_NAMES {
            entries.retain(|_, entry| Arc::strong_count(entry) > 1);
        }
        let entry = entries.entry((name.to_owned(), effort)).or_default();
        if entry
            .get()
            .is_some_and(|answer| answer.expires <= Instant::now())
        {
            *entry = Entry::default();
        }
        entry.clone()
    }

    async fn answer(&self, name: &str, effort: Effort) -> Answer {
        let mut pauses = PAUSES.into_iter().filter(|_| effort == Effort::Retried);
        loop {
            let began = Instant::now();
            let error = match self.ask(name).await {
                Ok(found) => {
                    tracing::debug!("looking up {name} took {:.1?}", began.elapsed());
                    return Answer {
                        addresses: Ok(found),
                        expires: Instant::now() + ANSWER_LASTS,
                    };
                }
                Err(error) => error,
            };
            tracing::debug!("cannot look up {name}: {error}");
            match pauses
                .next()
                .filter(|_| error.kind() != io::ErrorKind::NotFound)
            {
                Some(pause) => sleep(pause).await,
                None => {
                    return Answer {
                        addresses: Err(error.into()),
                        expires: Instant::now() + FAILURE_LASTS,
                    };
                }
            }
        }
    }

    async fn ask(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let turn = self
            .turns
            .clone()
            .acquire_owned()
            .await
            .map_err(io::Error::other)?;
        let lookup = self.dialler.resolve(name);
        // A lookup cannot be cancelled, so it keeps its turn even if the client leaves.
        let task = tokio::spawn(async move {
            let _turn = turn;
            lookup.await
        });
        task.await?
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use tokio::time::timeout;

    use super::*;
    use crate::dial::{Io, Pending};

    /// Counts its lookups. Those of names that start with `slow` never end.
    #[derive(Default)]
    struct Counting(AtomicUsize);

    impl Dialler for Counting {
        fn resolve(&self, name: &str) -> Pending<io::Result<Vec<IpAddr>>> {
            self.0.fetch_add(1, Ordering::Relaxed);
            if name.starts_with("slow") {
                Box::pin(std::future::pending())
            } else {
                Box::pin(async { Ok(Vec::new()) })
            }
        }

        fn connect(&self, _: SocketAddr) -> Pending<io::Result<Io>> {
            unreachable!()
        }

        fn is_own(&self, _: IpAddr) -> bool {
            unreachable!()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn neither_many_names_nor_clients_that_leave_get_past_the_bounds() {
        let dialler = Arc::new(Counting::default());
        let lookups = Lookups::new(dialler.clone());
        for number in 0..2 * MAX_NAMES + 1 {
            lookups
                .find(&format!("{number}.test"), Effort::Retried)
                .await
                .unwrap();
        }
        assert!(lookups.entries.lock().unwrap().len() <= MAX_NAMES);

        dialler.0.store(0, Ordering::Relaxed);
        for number in 0..100 {
            let name = format!("slow{number}.test");
            timeout(Duration::from_secs(1), lookups.find(&name, Effort::Retried))
                .await
                .unwrap_err();
        }
        assert_eq!(dialler.0.load(Ordering::Relaxed), AT_ONCE);
    }
}
