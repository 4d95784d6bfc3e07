//! A running supervisor's way to the record of events, and to its clients' screens.

use std::sync::mpsc;

use cofferdam_diagnostic::log::{self, OrLog};
use tokio::sync::{oneshot, watch};

use crate::state::{Attention, Event, History, Line, State};

/// The sandbox can provoke notices, so their number is limited.
const MAX_NOTICES: usize = 100;
/// Of one kind.
const MAX_ATTENTION: usize = 5;

enum Order {
    Add(Line),
    /// Dropped once all before it is written.
    Flush(#[expect(dead_code, reason = "dropping it is the answer")] oneshot::Sender<()>),
}

/// No method blocks: a thread does the writing, and ends with the last clone.
#[derive(Clone)]
pub(crate) struct Journal {
    orders: mpsc::Sender<Order>,
    notices: watch::Sender<Vec<String>>,
    state: watch::Sender<State>,
    attention: watch::Sender<Vec<Attention>>,
}

impl Journal {
    pub(crate) fn new(mut history: History) -> Self {
        let (orders, inbox) = mpsc::channel();
        log::spawn(move || {
            for order in inbox {
                if let Order::Add(line) = order {
                    history.add(line).or_log("record an event");
                }
            }
        });
        Self {
            orders,
            notices: watch::Sender::default(),
            state: watch::Sender::new(State::Starting),
            attention: watch::Sender::default(),
        }
    }

    pub(crate) fn record(&self, event: Event) {
        self.orders
            .send(Order::Add(event.into()))
            .or_log("record an event");
    }

    /// Returns once other processes can read all that has been recorded.
    pub(crate) async fn flush(&self) {
        let (done, written) = oneshot::channel();
        self.orders
            .send(Order::Flush(done))
            .or_log("wait for the record of events");
        // It always ends in an error, since the sender is only dropped.
        let _ = written.await;
    }

    /// Every client is told each notice once, in order. One that joins later gets the earlier ones.
    pub(crate) fn notice(&self, text: String) {
        self.notices.send_if_modified(|all| {
            let fresh = all.len() < MAX_NOTICES && !all.contains(&text);
            if fresh {
                self.record(Event::Notice { text: text.clone() });
                all.push(text);
            }
            fresh
        });
    }

    pub(crate) fn notices(&self) -> watch::Receiver<Vec<String>> {
        self.notices.subscribe()
    }

    /// It stands until it is relieved. A second one of its kind and subject is passed over.
    pub(crate) fn raise(&self, new: Attention) {
        self.change_attention(|all| {
            let alike = || all.iter().filter(|it| it.kind == new.kind);
            if alike().count() < MAX_ATTENTION
                && alike().all(|it| (&it.host, &it.service) != (&new.host, &new.service))
            {
                all.push(new);
            }
        });
    }

    pub(crate) fn relieve(&self, is_over: impl Fn(&Attention) -> bool) {
        self.change_attention(|all| all.retain(|it| !is_over(it)));
    }

    fn change_attention(&self, change: impl FnOnce(&mut Vec<Attention>)) {
        self.attention.send_modify(|all| {
            let count = all.len();
            change(all);
            if all.len() != count {
                self.record(Event::Attention { all: all.clone() });
            }
        });
    }

    pub(crate) fn states(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    pub(crate) fn state(&self) -> State {
        *self.state.borrow()
    }

    pub(crate) fn set_state(&self, state: State) {
        if self.state.send_replace(state) != state {
            tracing::debug!("state: {state}");
            self.record(Event::State { state });
        }
    }
}
