//! Carries what hooks inside have to say to the host. Git is synced first, so news never outruns a commit.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Answer, Callback, ToGuest};
use tokio::sync::{Mutex, Notify};
use tokio::task::JoinSet;

use super::clients::Clients;
use crate::State;
use crate::host_command::refusal;
use crate::relay::Relay;

/// How many callbacks are served at once. Others wait inside.
const WORKERS: usize = 4;
const RELAY_POLL: Duration = Duration::from_millis(20);
/// How long an agent may take from its start to a prompt on its command line.
const FIRST_PROMPT: Duration = Duration::from_secs(5);
const AFTER_FAULT: Duration = Duration::from_millis(500);

pub(super) struct Callbacks {
    tasks: JoinSet<io::Result<()>>,
    relay: Arc<Mutex<Relay>>,
}

impl Callbacks {
    pub(super) fn start(clients: &Arc<Clients>, relay: Relay) -> Self {
        let mut tasks = JoinSet::new();
        let ready = Arc::new(Notify::new());
        (0..WORKERS).for_each(|_| drop(tasks.spawn(serve(clients.clone(), ready.clone()))));
        tasks.spawn(settle(clients.clone(), ready));
        let polled = !relay.is_empty();
        let relay = Arc::new(Mutex::new(relay));
        if polled {
            tasks.spawn(poll(clients.clone(), relay.clone()));
        }
        Self { tasks, relay }
    }

    /// The container has ended. The result holds its last words, for when git has been synced.
    pub(super) async fn stop(mut self) -> impl FnOnce() -> Vec<String> {
        self.tasks.shutdown().await;
        let mut relay = self.relay.lock_owned().await;
        move || {
            // Twice, in case an earlier collection is still waiting.
            for _ in 0..2 {
                relay.collect();
                relay.deliver();
            }
            relay.take_faults()
        }
    }
}

async fn poll(clients: Arc<Clients>, relay: Arc<Mutex<Relay>>) -> io::Result<()> {
    let mut relay = relay.lock().await;
    loop {
        let synced = if relay.collect() { clients.git.sync().await.map(drop) } else { Ok(()) };
        let faults = match synced {
            Ok(()) => {
                relay.deliver();
                relay.take_faults()
            }
            Err(failure) => vec![format!("relayed files wait, since git is not synced: {}", failure.message)],
        };
        let pause = if faults.is_empty() { RELAY_POLL } else { AFTER_FAULT };
        faults.into_iter().for_each(|fault| clients.notices.send(fault));
        tokio::time::sleep(pause).await;
    }
}

/// An agent that has started is idle, unless its first prompt follows at once.
async fn settle(clients: Arc<Clients>, ready: Arc<Notify>) -> io::Result<()> {
    ready.notified().await;
    tokio::time::sleep(FIRST_PROMPT).await;
    clients.update_status(|status| {
        if status.state == State::Starting {
            status.state = State::Idle;
        }
    });
    Ok(())
}

async fn serve(clients: Arc<Clients>, ready: Arc<Notify>) -> io::Result<()> {
    loop {
        let mut stream = clients.channel.open(&ToGuest::Callback).await?;
        let answer = match message::receive(&mut stream, Author::Sandbox).await {
            Ok(callback) => answer(&clients, &ready, callback).await,
            Err(error) => refusal(&error.to_string()),
        };
        if message::send(&mut stream, &answer).await.is_err() {
            tokio::time::sleep(RELAY_POLL).await;
        }
    }
}

async fn answer(clients: &Clients, ready: &Notify, callback: Callback) -> Answer {
    match callback {
        Callback::State(state) => {
            // A failed sync is reported elsewhere, and the agent's state is true regardless.
            let _ = clients.git.sync().await;
            clients.update_status(|status| status.state = state.into());
            Answer::default()
        }
        Callback::Ready => {
            ready.notify_one();
            Answer::default()
        }
        Callback::HostCommand { stub, args } => {
            let Some(command) = clients.plan.hooks.host_commands.get(stub).filter(|it| it.allows(&args))
            else {
                return refusal("no --host-command allows these arguments");
            };
            match clients.git.sync().await {
                Ok(_) => command.run(&args).await,
                Err(failure) => refusal(&format!("git is not synced: {}", failure.message)),
            }
        }
    }
}
