//! Keeps HTTP connections to the outside between requests, and paces the making of new ones.

use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use hyper::client::conn::http1::SendRequest;
use hyper::header::HeaderValue;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep_until};

use crate::host::Target;
use crate::refusal::Refusal;

/// How many handshakes one server gets at a time. Most of a burst is then served by connections
/// that have come free. Those in use are not counted, so long answers hold up nothing.
const HANDSHAKES: usize = 16;

pub(crate) type Body = BoxBody<Bytes, hyper::Error>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub(crate) target: Target,
    pub(crate) tls: bool,
}

pub(crate) struct Connection {
    pub(crate) origin: Origin,
    pub(crate) sender: SendRequest<Body>,
    /// Set if the peer is the host's proxy, which wants whole URLs, and maybe this login.
    pub(crate) proxy: Option<Option<HeaderValue>>,
    /// The server may have closed such a one just now.
    pub(crate) is_used: bool,
}

pub(crate) struct Pool {
    capacity: usize,
    /// How long a connection may be idle. With none, as long as the pool lasts.
    patience: Option<Duration>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// With the time since which each is idle. The oldest is first.
    idle: VecDeque<(Connection, Instant)>,
    queues: BTreeMap<Origin, Weak<Queue>>,
    is_swept: bool,
}

/// Where the requests for one origin wait.
struct Queue {
    handshakes: Semaphore,
    freed: Notify,
}

impl Pool {
    pub(crate) fn new(capacity: usize, patience: Option<Duration>) -> Arc<Self> {
        Arc::new(Self {
            capacity,
            patience,
            state: Mutex::default(),
        })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn take_idle(&self, origin: &Origin) -> Option<Connection> {
        let idle = &mut self.lock().idle;
        idle.retain(|(connection, _)| !connection.sender.is_closed());
        let newest = idle
            .iter()
            .rposition(|(connection, _)| connection.origin == *origin)?;
        Some(idle.remove(newest)?.0)
    }

    /// An idle connection, or else one from `connect`, whichever can be had first.
    pub(crate) async fn take(
        &self,
        origin: &Origin,
        connect: impl Future<Output = Result<Connection, Refusal>>,
    ) -> Result<Connection, Refusal> {
        let queue = self.queue(origin);
        let mut turn = pin!(queue.handshakes.acquire());
        loop {
            if let Some(connection) = self.take_idle(origin) {
                return Ok(connection);
            }
            tokio::select! {
                biased;
                () = queue.freed.notified() => {}
                _turn = &mut turn => return connect.await,
            }
        }
    }

    fn queue(&self, origin: &Origin) -> Arc<Queue> {
        let queues = &mut self.lock().queues;
        if let Some(queue) = queues.get(origin).and_then(Weak::upgrade) {
            return queue;
        }
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = Arc::new(Queue {
            handshakes: Semaphore::new(HANDSHAKES),
            freed: Notify::new(),
        });
        queues.insert(origin.clone(), Arc::downgrade(&queue));
        queue
    }

    /// Keeps the connection once its answer has been read to the end.
    pub(crate) fn give_back(self: &Arc<Self>, mut connection: Connection) {
        let pool = Arc::downgrade(self);
        tokio::spawn(async move {
            if connection.sender.ready().await.is_ok()
                && let Some(pool) = pool.upgrade()
            {
                pool.keep(Connection {
                    is_used: true,
                    ..connection
                });
            }
        });
    }

    fn keep(self: &Arc<Self>, connection: Connection) {
        let mut state = self.lock();
        if let Some(queue) = state.queues.get(&connection.origin).and_then(Weak::upgrade) {
            queue.freed.notify_one();
        }
        if state.idle.len() >= self.capacity {
            state.idle.pop_front();
        }
        state.idle.push_back((connection, Instant::now()));
        if let Some(patience) = self.patience
            && !state.is_swept
        {
            state.is_swept = true;
            tokio::spawn(sweep(Arc::downgrade(self), patience));
        }
    }

    /// Returns when the next one is due.
    fn close_overdue(&self, patience: Duration) -> Option<Instant> {
        let mut state = self.lock();
        state.idle.retain(|(_, since)| since.elapsed() < patience);
        state.is_swept = !state.idle.is_empty();
        state.idle.front().map(|(_, since)| *since + patience)
    }
}

async fn sweep(pool: Weak<Pool>, patience: Duration) {
    while let Some(due) = pool.upgrade().and_then(|pool| pool.close_overdue(patience)) {
        sleep_until(due).await;
    }
}
