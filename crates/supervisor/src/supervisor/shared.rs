//! What a supervisor's tasks share: its phase, and who keeps it alive.

use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use cofferdam_diagnostic::Failure;
use cofferdam_wire::{Channel, Environment};
use tokio::sync::{Mutex, watch};

use super::signing::Signing;
use crate::console::Console;
use crate::control::Report;
use crate::egress::Egress;
use crate::git::Git;
use crate::journal::Journal;
use crate::manage::Sandboxes;
use crate::plan::Plan;
use crate::services::Services;

#[derive(Clone)]
pub(super) enum Phase {
    /// Recovers the last run, and makes what the container is to mount.
    Preparing,
    /// Waits for the guest, and for git's set-up.
    Starting,
    Running(Arc<Running>),
    /// Ends the container, does the last sync, and stores what is kept.
    Ending,
    Ended(Box<Result<Report, Failure>>),
}

/// What exists only once commands may run.
pub(super) struct Running {
    pub(super) channel: Channel,
    pub(super) egress: Egress,
    pub(super) git: Git,
    pub(super) services: Arc<Services>,
    /// The first command's variables.
    pub(super) variables: OnceLock<Environment>,
    pub(super) console: watch::Sender<Option<Arc<Console>>>,
    /// Held while a detached command runs.
    pub(super) console_turn: Mutex<()>,
    pub(super) signing: Mutex<Signing>,
    pub(super) install_turn: Mutex<()>,
    /// Held while a prompt is typed.
    pub(super) prompt_turn: Mutex<()>,
    /// How many the agent has taken.
    pub(super) prompts: watch::Sender<u64>,
}

pub(super) struct Shared {
    pub(super) plan: Arc<Plan>,
    pub(super) sandboxes: Sandboxes,
    pub(super) journal: Journal,
    phase: watch::Sender<Phase>,
    /// Clients and detached commands. It starts at one, for the founder, and never rises from zero.
    pub(super) holders: watch::Sender<usize>,
    /// The clients that will show the notices and the report.
    pub(super) audience: AtomicUsize,
    /// Whether a `stop` will show the report.
    pub(super) stop_waits: AtomicBool,
    pub(super) stopping: watch::Sender<bool>,
    /// Whether a detached command has ended by itself, with nobody watching.
    pub(super) ended_unseen: AtomicBool,
}

impl Shared {
    pub(super) fn new(plan: Plan, sandboxes: Sandboxes, journal: Journal) -> Self {
        let (phase, holders) = (watch::Sender::new(Phase::Preparing), watch::Sender::new(1));
        let (audience, stop_waits, stopping, ended_unseen) = Default::default();
        Self {
            plan: Arc::new(plan),
            sandboxes,
            journal,
            phase,
            holders,
            audience,
            stop_waits,
            stopping,
            ended_unseen,
        }
    }

    pub(super) fn enter(&self, phase: Phase) {
        let name = match phase {
            Phase::Preparing => "preparing",
            Phase::Starting => "starting",
            Phase::Running(_) => "running",
            Phase::Ending => "ending",
            Phase::Ended(_) => "ended",
        };
        tracing::debug!("phase: {name}");
        self.phase.send_replace(phase);
    }

    pub(super) fn phase(&self) -> Phase {
        self.phase.borrow().clone()
    }

    pub(super) fn is_ending(&self) -> bool {
        *self.holders.borrow() == 0 || matches!(self.phase(), Phase::Ending | Phase::Ended(_))
    }

    /// Waits for the start. `None` if the sandbox is ending by then.
    pub(super) async fn running(&self) -> Option<Arc<Running>> {
        until(&self.phase, |phase| {
            !matches!(phase, Phase::Preparing | Phase::Starting)
        })
        .await;
        if let Phase::Running(running) = self.phase() {
            Some(running)
        } else {
            None
        }
    }

    pub(super) async fn ended(&self) -> Result<Report, Failure> {
        loop {
            if let Phase::Ended(outcome) = self.phase() {
                return *outcome;
            }
            until(&self.phase, |phase| matches!(phase, Phase::Ended(_))).await;
        }
    }

    pub(super) async fn all_left(&self) {
        until(&self.holders, |count| *count == 0).await;
    }

    pub(super) async fn stop_due(&self) {
        until(&self.stopping, |due| *due).await;
    }
}

async fn until<T>(value: &watch::Sender<T>, holds: impl FnMut(&T) -> bool) {
    // It fails only once the sender is gone, and we hold that.
    let _ = value.subscribe().wait_for(holds).await;
}
