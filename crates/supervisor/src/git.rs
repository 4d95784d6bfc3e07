//! The live sync of a sandbox's private git dirs, for the supervisor's event loop.

use std::sync::Arc;

use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_git::{GitError, Isolation, Keeper, Moment, Summary, Trigger, Watcher};
use cofferdam_wire::Transport;

use crate::control::Report;
use crate::journal::Journal;
use crate::off_loop::off_loop;
use crate::plan::Plan;
use crate::state::{Attention, Concern};

/// A watcher for each repository. The workspace's comes first, and the others have their paths.
#[derive(Clone)]
pub(crate) struct Git(Arc<[(Option<String>, Watcher)]>);

impl Git {
    pub(crate) fn watch(
        plan: &Plan,
        isolations: Vec<Isolation>,
        transport: Transport,
        journal: &Journal,
    ) -> Self {
        // Where a socket does not reach the container, neither do the kernel's events.
        let trigger = if transport == Transport::Socket {
            Trigger::Events
        } else {
            Trigger::Polling
        };
        let watch = |isolation| {
            let journal = journal.clone();
            Watcher::spawn(isolation, trigger, move |failure| match failure {
                Some(text) => {
                    journal.raise(Attention::new(Concern::Sync, &text));
                    journal.notice(text);
                }
                None => journal.relieve(|it| it.kind == Concern::Sync),
            })
        };
        let others = plan
            .others
            .iter()
            .map(|it| Some(it.worktree().display().to_string()));
        let paths = [None].into_iter().chain(others);
        Self(paths.zip(isolations.into_iter().map(watch)).collect())
    }

    /// One that fails does not keep the others waiting.
    async fn each<T: Send + 'static>(
        &self,
        act: impl Fn(&Watcher) -> Result<T, GitError> + Send + 'static,
    ) -> Result<Vec<T>, GitError> {
        let all = self.0.clone();
        let outcomes = off_loop(move || Vec::from_iter(all.iter().map(|(_, it)| act(it))));
        outcomes.await.into_iter().collect()
    }

    pub(crate) async fn checkpoint(&self, moment: Moment) {
        let taken = self.each(move |it| it.checkpoint(moment)).await;
        taken.or_log("take a checkpoint");
    }

    pub(crate) fn guard(&self, keeper: &(impl Keeper + Clone + 'static)) {
        for (_, watcher) in self.0.iter() {
            watcher.guard(keeper.clone());
        }
    }

    async fn report(
        &self,
        act: fn(&Watcher) -> Result<Summary, GitError>,
    ) -> Result<Report, Failure> {
        let mut whole = Summary::default();
        for (summary, (path, _)) in self.each(act).await?.into_iter().zip(self.0.iter()) {
            match path {
                Some(path) => drop(whole.repositories.insert(path.clone(), summary)),
                None => whole = summary,
            }
        }
        Ok(whole.into())
    }

    pub(crate) async fn sync(&self) -> Result<Report, Failure> {
        self.report(Watcher::sync).await
    }

    /// Brings the sandbox's commits to the host, and waits for no remote.
    pub(crate) async fn catch_up(&self) -> Result<(), GitError> {
        self.each(Watcher::sync_local).await.map(drop)
    }

    /// The container must have ended.
    pub(crate) async fn finish(&self) -> Result<Report, Failure> {
        self.report(Watcher::finish).await
    }

    /// What a push would take from its remote. If that cannot be told, it is refused.
    pub(crate) async fn loss(self, moves: Vec<[String; 3]>) -> Option<String> {
        let first = off_loop(move || moves.iter().find_map(|it| self.loss_of(it).transpose()));
        let first = first.await?;
        let why = first.or_log("tell what a push would drop");
        Some(why.unwrap_or("it is not known what it would drop".into()))
    }

    /// A push does not say which repository it is from. One must both own the branch and have its
    /// commits, or `main` in one would open `main` in all.
    fn loss_of(&self, pushed: &[String; 3]) -> Result<Option<String>, GitError> {
        let [name, old, _] = pushed;
        let is_judged = self.0.len() == 1 || old.bytes().all(|digit| digit == b'0');
        let mut why = Some(format!("{name} is not one of this task's branches"));
        for (_, watcher) in self.0.iter() {
            if why.is_some() && (is_judged || watcher.pushable(&[])?.contains(name)) {
                why = watcher.loss(pushed)?;
            }
        }
        Ok(why)
    }

    /// The branches that a push may move. If that cannot be told, there are none.
    pub(crate) async fn pushable(self, creating: Vec<String>) -> Vec<String> {
        let branches = self.each(move |it| it.pushable(&creating)).await;
        branches
            .or_log("tell which branches may be pushed")
            .unwrap_or_default()
            .concat()
    }
}
