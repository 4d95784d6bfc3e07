//! The live sync of a sandbox's private git dirs, for the supervisor's event loop.

use std::sync::Arc;

use cofferdam_copy::Scope;
use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_git::{GitError, Isolation, Keeper, Moment, Summary, Trigger, Watcher};
use cofferdam_wire::Transport;

use crate::control::Report;
use crate::copy::{Copy, EVERYTHING};
use crate::error::SandboxError;
use crate::journal::Journal;
use crate::off_loop::off_loop;
use crate::plan::Plan;
use crate::state::{Attention, Concern};

/// A watcher for each repository. The workspace's comes first, and the others have their paths.
#[derive(Clone)]
pub(crate) struct Git(Arc<[(Option<String>, Watcher)]>, Option<Copy>);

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
        Self(paths.zip(isolations.into_iter().map(watch)).collect(), None)
    }

    /// The workspace is copied, so whatever asks for the sandbox's state fetches it first.
    pub(crate) fn with_copy(
        self,
        copy: Copy,
        woken: std::sync::mpsc::Receiver<()>,
        has_relays: bool,
    ) -> Self {
        let git = self.clone();
        copy.follow(woken, has_relays, move || git.sync_quietly());
        Self(self.0, Some(copy))
    }

    pub(crate) fn copy(&self) -> Option<&Copy> {
        self.1.as_ref()
    }

    pub(crate) async fn push_home(&self) {
        if let Some(copy) = self.copy() {
            copy.push_home().await;
        }
    }

    /// It blocks. The watchers tell of a failure that lasts.
    pub(crate) fn sync_quietly(&self) {
        for (_, watcher) in self.0.iter() {
            watcher.sync_local().or_log("sync git");
        }
    }

    async fn fetch(&self, scopes: &'static [Scope]) -> std::io::Result<()> {
        let Some(copy) = self.1.clone() else {
            return Ok(());
        };
        let git = self.clone();
        off_loop(move || copy.exchange(scopes, &|| git.sync_quietly())).await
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
        self.fetch(&EVERYTHING)
            .await
            .or_log("copy the workspace back");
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
        let fetched = self.fetch(&EVERYTHING).await;
        let report = self.report(Watcher::sync).await?;
        // The sync may have brought refs that are to go in.
        fetched
            .and(self.fetch(&[Scope::Git]).await)
            .map_err(SandboxError::Behind)?;
        Ok(report)
    }

    /// Brings the sandbox's commits to the host, and waits for no remote.
    pub(crate) async fn catch_up(&self) -> Result<(), GitError> {
        self.fetch(&[Scope::Git, Scope::Relays]).await?;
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
        self.fetch(&[Scope::Git]).await.or_log("copy git back");
        let branches = self.each(move |it| it.pushable(&creating)).await;
        branches
            .or_log("tell which branches may be pushed")
            .unwrap_or_default()
            .concat()
    }
}
