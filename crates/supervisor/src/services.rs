//! The containers beside the sandbox's own: its services, and its private engine.
//!
//! Each has a task, which starts the container, runs its command and ends it.

mod command;
mod container;
mod stage;
mod switch;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use cofferdam_broker::Permit;
use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_runtime::Runtime;
use cofferdam_spec::Mount;
use cofferdam_spec::service::{Awaited, MAIN, Member, Service};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub(crate) use self::container::Wanted;
use self::stage::{Open, Stage};
pub(crate) use self::switch::Switch;
use crate::egress::{self, Egress};
use crate::error::SandboxError;
use crate::journal::Journal;
use crate::plan::Plan;
use crate::state::{Attention, Concern, Event, ServiceState, ServiceStatus};

/// After this, the user is told what the start waits for.
const SILENT_WAIT: Duration = Duration::from_secs(20);

pub(crate) struct Services {
    plan: Arc<Plan>,
    journal: Journal,
    runtime: Arc<dyn Runtime>,
    pub(crate) switch: Arc<Switch>,
    /// By member.
    stages: Vec<watch::Sender<Stage>>,
    /// What the private engine must have besides, since the host has changed the workspace.
    engine_masks: watch::Sender<Vec<Mount>>,
    ending: watch::Sender<bool>,
    tasks: Mutex<JoinSet<()>>,
}

impl Services {
    /// `wanted` has one for each of the plan's.
    pub(crate) fn start(
        plan: Arc<Plan>,
        journal: Journal,
        runtime: Arc<dyn Runtime>,
        egress: Egress,
        wanted: Vec<Wanted>,
    ) -> Arc<Self> {
        let (engine_masks, ending, tasks) = Default::default();
        let services = Arc::new(Self {
            switch: Arc::new(Switch::new(plan.clone(), egress)),
            stages: (0..=wanted.len())
                .map(|_| watch::Sender::default())
                .collect(),
            plan,
            journal,
            runtime,
            engine_masks,
            ending,
            tasks,
        });
        let each = (1..).zip(wanted);
        *services.tasks() = each
            .map(|(member, it)| services.clone().keep(member, it))
            .collect();
        services
    }

    fn tasks(&self) -> std::sync::MutexGuard<'_, JoinSet<()>> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn service(&self, member: Member) -> &Service {
        &self.plan.services.all[member - 1]
    }

    /// Says that the workspace is guarded, and returns when the user's commands may run.
    pub(crate) async fn ready(&self) -> Result<(), Failure> {
        self.stages[MAIN].send_modify(|it| it.has_started = true);
        let mut ready = std::pin::pin!(self.await_all());
        if let Ok(outcome) = tokio::time::timeout(SILENT_WAIT, &mut ready).await {
            return outcome;
        }
        let late = self.statuses().into_iter();
        for late in late.filter(|it| matches!(it.state, ServiceState::Starting)) {
            self.journal.notice(format!(
                "waiting for the service {0}; `cofferdam logs {1} --service {0}` shows its output",
                late.name, self.plan.spec.name
            ));
        }
        ready.await
    }

    async fn await_all(&self) -> Result<(), Failure> {
        let mut waits = JoinSet::new();
        for &awaited in &self.plan.services.after {
            let stage = self.stages[awaited.member].subscribe();
            waits.spawn(async move { (awaited, stage::wait(stage, awaited.until).await) });
        }
        while let Some(Ok((awaited, outcome))) = waits.join_next().await {
            if let (
                Awaited {
                    is_required: true,
                    member,
                    ..
                },
                Err(why),
            ) = (awaited, outcome)
            {
                return Err(self.failure(member, why).into());
            }
        }
        if !self.plan.services.all.is_empty() {
            self.switch.settle().await;
            self.journal.flush().await;
        }
        Ok(())
    }

    /// Waits for its start. `None` if it has none, or has ended.
    pub(crate) async fn open(&self, member: Member) -> Option<Open> {
        let mut stage = self
            .stages
            .get(member)
            .filter(|_| member != MAIN)?
            .subscribe();
        let settled = stage.wait_for(|it| it.open.is_some() || it.failure.is_some());
        settled.await.ok()?.open.clone()
    }

    /// Opens the ports of new rules in each.
    pub(crate) async fn allow(&self, rules: &[Permit]) {
        for member in self.plan.members() {
            if let Some(open) = self.open(member).await {
                let is_engine = self.plan.engine() == Some(member);
                let opened = egress::open_beside(rules, is_engine, &open.channel).await;
                opened.or_log("open a port in a service");
            }
        }
    }

    /// Root in the engine's namespace could take a new mask off, so it gets a new container.
    pub(crate) async fn renew_engine(&self, member: Member, masks: Vec<Mount>) {
        let mut stage = self.stages[member].subscribe();
        let name = |it: &Stage| it.open.as_ref().map(|it| it.description.container.clone());
        let last = name(&stage.borrow());
        self.engine_masks.send_modify(|all| all.extend(masks));
        // It fails only once the sender is gone, and we hold that.
        let _ = stage
            .wait_for(|it| last.is_none() || name(it) != last)
            .await;
    }

    /// Asks each to stop, and returns when nothing runs in any.
    pub(crate) async fn end(&self) {
        self.ending.send_replace(true);
        let tasks = std::mem::take(&mut *self.tasks());
        tasks.join_all().await;
    }

    async fn end_due(&self) {
        // It fails only once the sender is gone, and we hold that.
        let _ = self.ending.subscribe().wait_for(|due| *due).await;
    }

    fn failure(&self, member: Member, why: String) -> SandboxError {
        SandboxError::ServiceFailed {
            side: self.service(member).side.clone(),
            why,
        }
    }

    fn change(&self, member: Member, change: impl FnOnce(&mut Stage)) {
        let before = self.statuses();
        self.stages[member].send_modify(change);
        let all = self.statuses();
        if all != before {
            self.journal.record(Event::Services { all });
        }
        let name = &self.service(member).side.name;
        if let ServiceState::Healthy | ServiceState::Running = self.stages[member].borrow().state {
            self.journal.relieve(|it| it.service.as_ref() == Some(name));
        }
    }

    /// Tells the user, unless the run is about to fail for the same cause.
    fn complain(&self, member: Member, why: &str, is_final: bool) {
        let text = self.failure(member, why.to_owned()).to_string();
        self.journal.raise(Attention {
            service: Some(self.service(member).side.name.clone()),
            ..Attention::new(Concern::Service, text.lines().next().unwrap_or_default())
        });
        let stage = self.stages[member].borrow().clone();
        let mut after = self.plan.services.after.iter();
        let ends_run =
            after.any(|it| it.member == member && it.is_required && !stage.has_reached(it.until));
        if !(stage.has_complained || is_final && ends_run) {
            self.journal.notice(text);
        }
        self.change(member, |it| {
            it.has_complained = true;
            if is_final {
                (it.state, it.failure) = (ServiceState::Failed, Some(why.to_owned()));
            }
        });
    }

    fn statuses(&self) -> Vec<ServiceStatus> {
        let status = |(service, stage): (&Service, &watch::Sender<Stage>)| {
            let stage = stage.borrow();
            ServiceStatus {
                name: service.side.name.clone(),
                state: stage.state,
                exit_status: stage.exit_status,
                image: service.image.clone(),
            }
        };
        let each = self.plan.services.all.iter().zip(&self.stages[1..]);
        each.map(status).collect()
    }
}
