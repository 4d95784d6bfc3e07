//! Carries what hooks inside have to say to the host. Git is synced first, so news never outruns a
//! commit.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_git::Moment;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{AgentState, Answer, Callback, Stream, ToGuest};
use tokio::sync::{Mutex, Notify};
use tokio::task::JoinSet;

use super::install::install;
use super::shared::{Running, Shared};
use super::{refused, signing};
use crate::bridge::{REFUSED, Relay, refusal};
use crate::off_loop::off_loop;
use crate::state::{Concern, State};

/// How many callbacks are served at once. Others wait inside.
const WORKERS: usize = 4;
const RELAY_POLL: Duration = Duration::from_millis(20);
/// How long an agent may take from its start to a prompt on its command line.
const FIRST_PROMPT: Duration = Duration::from_secs(5);
/// How much of a refused call is recorded.
const SHOWN: usize = 200;
const AFTER_FAULT: Duration = Duration::from_millis(500);

pub(super) struct Callbacks {
    tasks: JoinSet<io::Result<()>>,
    relay: Arc<Mutex<Relay>>,
}

impl Callbacks {
    pub(super) fn start(shared: &Arc<Shared>, running: &Arc<Running>, relay: Relay) -> Self {
        let mut tasks = JoinSet::new();
        let ready = Arc::new(Notify::new());
        let relay = Arc::new(Mutex::new(relay));
        for _ in 0..WORKERS {
            tasks.spawn(serve(
                shared.clone(),
                running.clone(),
                relay.clone(),
                ready.clone(),
            ));
        }
        tasks.spawn(settle(shared.clone(), ready));
        if !shared.plan.bridges.relays.is_empty() {
            tasks.spawn(poll(shared.clone(), running.clone(), relay.clone()));
        }
        Self { tasks, relay }
    }

    /// One more task that ends with the container.
    pub(super) fn add(&mut self, task: impl Future<Output = io::Result<()>> + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// The container has ended. The result relays its last words, for when git has been synced.
    pub(super) async fn stop(mut self) -> impl FnOnce() -> Vec<String> + Send {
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

async fn poll(
    shared: Arc<Shared>,
    running: Arc<Running>,
    relay: Arc<Mutex<Relay>>,
) -> io::Result<()> {
    loop {
        let is_sound = exchange(&shared, &running, &relay).await;
        tokio::time::sleep(if is_sound { RELAY_POLL } else { AFTER_FAULT }).await;
    }
}

/// One turn of the relay. Returns whether it had no fault.
async fn exchange(shared: &Shared, running: &Running, relay: &Arc<Mutex<Relay>>) -> bool {
    let mut turn = relay.clone().lock_owned().await;
    let (news, mut turn) = off_loop(move || (turn.collect(), turn)).await;
    if news && let Err(error) = running.git.catch_up().await {
        let text = format!("relayed files wait, since git is not synced: {error}");
        shared.journal.notice(text);
        return false;
    }
    let faults = off_loop(move || {
        turn.deliver();
        turn.take_faults()
    })
    .await;
    for fault in &faults {
        shared.journal.notice(fault.clone());
    }
    faults.is_empty()
}

/// An agent that has started is idle, unless its first prompt follows at once.
async fn settle(shared: Arc<Shared>, ready: Arc<Notify>) -> io::Result<()> {
    ready.notified().await;
    tokio::time::sleep(FIRST_PROMPT).await;
    if shared.journal.state() == State::Starting {
        shared.journal.set_state(State::Idle);
    }
    Ok(())
}

async fn serve(
    shared: Arc<Shared>,
    running: Arc<Running>,
    relay: Arc<Mutex<Relay>>,
    ready: Arc<Notify>,
) -> io::Result<()> {
    loop {
        let mut stream = running.channel.open(&ToGuest::Callback).await?;
        let answer = match message::receive(&mut stream, Author::Sandbox).await {
            Ok(callback) => answer(&shared, &running, &relay, &ready, callback, &mut stream).await,
            Err(error) => refusal(&error.to_string()),
        };
        if message::send(&mut stream, &answer).await.is_err() {
            tokio::time::sleep(RELAY_POLL).await;
        }
    }
}

async fn answer(
    shared: &Shared,
    running: &Running,
    relay: &Arc<Mutex<Relay>>,
    ready: &Notify,
    callback: Callback,
    rest: &mut Stream,
) -> Answer {
    match callback {
        Callback::State(state) => {
            // The agent's state is true regardless.
            running
                .git
                .catch_up()
                .await
                .or_log("sync before a change of state");
            let moment = match (shared.journal.state(), state) {
                (State::Starting | State::Idle, AgentState::Working) => Some(Moment::Prompt),
                (State::Working | State::NeedsInput, AgentState::Idle) => Some(Moment::Turn),
                _ => None,
            };
            if let Some(moment) = moment {
                running.git.checkpoint(moment).await;
            }
            if moment == Some(Moment::Prompt) {
                // Whoever gave the prompt has seen to these.
                shared
                    .journal
                    .relieve(|it| matches!(it.kind, Concern::Refused | Concern::Memory));
                let mark = shared.plan.folder().prompted();
                off_loop(|| fs_err::write(mark, ""))
                    .await
                    .or_log("note the conversation");
            }
            shared.journal.set_state(state.into());
            shared.journal.flush().await;
            if moment == Some(Moment::Prompt) {
                running.prompts.send_modify(|count| *count += 1);
            }
            Answer::default()
        }
        Callback::Ready => {
            ready.notify_one();
            Answer::default()
        }
        Callback::Install(names) => install(shared, running, names).await,
        Callback::Sign { key, length } => match signing::read(rest, length).await {
            Some(unsigned) => {
                let (mut signing, home) = (running.signing.lock().await, &shared.plan.folders.home);
                signing.sign(&key, unsigned, home, &shared.journal).await
            }
            None => refusal("only a commit or a tag is signed"),
        },
        Callback::Refused => {
            let folder = shared.plan.folder();
            off_loop(move || refused::list(&folder)).await
        }
        Callback::HostCommand { stub, args } => {
            let Some(command) = shared.plan.bridges.host_commands.get(stub) else {
                return refusal("there is no such host command");
            };
            let answer = match command.admit(&args) {
                None => refusal("no --host-command allows these arguments"),
                Some(args) => match running.git.catch_up().await {
                    Err(error) => refusal(&format!("git is not synced: {error}")),
                    Ok(()) => {
                        // The program may read what the caller has just written.
                        exchange(shared, running, relay).await;
                        command.run(&args).await
                    }
                },
            };
            // Hooks often throw a program's errors away.
            if answer.status == REFUSED {
                let (path, call) = (command.paths[0].display(), format!("{args:?}"));
                let why = String::from_utf8_lossy(&answer.stderr);
                let why = why.trim().trim_start_matches("cofferdam: ");
                let text = format!("refused a call of {path} with {call:.SHOWN$}: {why:.SHOWN$}");
                shared.journal.notice(text);
            }
            answer
        }
    }
}
