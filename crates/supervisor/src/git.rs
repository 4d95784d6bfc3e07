//! The live sync of a sandbox's private git dir, for the supervisor's event loop.

use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_git::{GitError, Isolation, Keeper, Moment, Summary, Trigger, Watcher};
use cofferdam_wire::Transport;

use crate::control::Report;
use crate::journal::Journal;
use crate::off_loop::off_loop;
use crate::state::{Attention, Concern};

#[derive(Clone)]
pub(crate) struct Git(Watcher);

impl Git {
    pub(crate) fn watch(isolation: Isolation, transport: Transport, journal: Journal) -> Self {
        // Where a socket does not reach the container, neither do the kernel's events.
        let trigger = if transport == Transport::Socket {
            Trigger::Events
        } else {
            Trigger::Polling
        };
        Self(Watcher::spawn(
            isolation,
            trigger,
            move |failure| match failure {
                Some(text) => {
                    journal.raise(Attention::new(Concern::Sync, &text));
                    journal.notice(text);
                }
                None => journal.relieve(|it| it.kind == Concern::Sync),
            },
        ))
    }

    pub(crate) async fn checkpoint(&self, moment: Moment) {
        let watcher = self.0.clone();
        let taken = off_loop(move || watcher.checkpoint(moment)).await;
        taken.or_log("take a checkpoint");
    }

    pub(crate) fn guard(&self, keeper: impl Keeper + 'static) {
        self.0.guard(keeper);
    }

    async fn report(
        &self,
        act: fn(&Watcher) -> Result<Summary, GitError>,
    ) -> Result<Report, Failure> {
        let watcher = self.0.clone();
        Ok(off_loop(move || act(&watcher)).await?.into())
    }

    pub(crate) async fn sync(&self) -> Result<Report, Failure> {
        self.report(Watcher::sync).await
    }

    /// Brings the sandbox's commits to the host, and waits for no remote.
    pub(crate) async fn catch_up(&self) -> Result<(), GitError> {
        let watcher = self.0.clone();
        off_loop(move || watcher.sync_local()).await
    }

    /// The container must have ended.
    pub(crate) async fn finish(&self) -> Result<Report, Failure> {
        self.report(Watcher::finish).await
    }

    /// What a push would take from its remote. If that cannot be told, it is refused.
    pub(crate) async fn loss(self, moves: Vec<[String; 3]>) -> Option<String> {
        let first = off_loop(move || moves.iter().find_map(|it| self.0.loss(it).transpose()));
        let first = first.await?;
        let why = first.or_log("tell what a push would drop");
        Some(why.unwrap_or("it is not known what it would drop".into()))
    }

    /// The branches that a push may move. If that cannot be told, there are none.
    pub(crate) async fn pushable(self, creating: Vec<String>) -> Vec<String> {
        let branches = off_loop(move || self.0.pushable(&creating)).await;
        branches
            .or_log("tell which branches may be pushed")
            .unwrap_or_default()
    }
}
