//! Connects a sandbox to its private git dir: the mounts, the live sync, and recovery.

mod caches;
mod worktree;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use cofferdam_diagnostic::Failure;
use cofferdam_git::{GitError, Isolation, IsolationPlan, Repository, Summary, Trigger, Watcher};
use cofferdam_runtime::Mount;
use cofferdam_wire::Transport;

pub(crate) use self::worktree::WorktreePlan;
pub use self::worktree::WorktreeSettings;
use crate::state::SandboxFolder;
use crate::supervisor::Notices;
use crate::{Plan, Report, SandboxError};

type Started = Result<(Isolation, Vec<String>), GitError>;

/// The set-up that goes on while the container starts.
pub(crate) struct Prepared {
    starting: Option<JoinHandle<Started>>,
    trigger: Trigger,
}

#[derive(Clone)]
pub(crate) struct Git(Watcher);

fn site<'a>(plan: &'a Plan, repository: Option<&'a Repository>, store: &'a Path) -> IsolationPlan<'a> {
    IsolationPlan {
        sandbox: plan.name.as_str(),
        workspace: &plan.workspace,
        repository,
        store,
        hide: &plan.worktree.hide,
    }
}

fn folder(plan: &Plan) -> SandboxFolder {
    SandboxFolder::new(&plan.folders, &plan.name)
}

/// Changes nothing.
pub(crate) fn mounts(plan: &Plan, repository: Option<&Repository>) -> Result<Vec<Mount>, Failure> {
    let mounts = site(plan, repository, &folder(plan).git()).mounts()?;
    Ok([everywhere(&mounts, &plan.mounts), caches::mounts(plan, repository)].concat())
}

/// The sandbox's container must not be running.
pub(crate) fn prepare(plan: &Plan) -> Result<(Prepared, Vec<Mount>), Failure> {
    let repository = &plan.worktree.repository;
    caches::furnish(plan, repository.as_ref(), &folder(plan).home()).map_err(SandboxError::from)?;
    cofferdam_git::lend_identity(&plan.workspace, &folder(plan).home());
    let (prepared, mounts) = site(plan, repository.as_ref(), &folder(plan).git()).prepare()?;
    let trigger = if plan.transport == Transport::Socket { Trigger::Events } else { Trigger::Polling };
    let prepared = Prepared { starting: Some(thread::spawn(|| prepared.start())), trigger };
    Ok((prepared, [everywhere(&mounts, &plan.mounts), caches::mounts(plan, repository.as_ref())].concat()))
}

/// Repeats each mount wherever one of the user's shows its target under another path, unguarded.
fn everywhere(mounts: &[cofferdam_spec::Mount], users: &[Mount]) -> Vec<Mount> {
    #[derive(Clone, PartialEq)]
    enum Source {
        Writable(PathBuf),
        ReadOnly(PathBuf),
        EmptyFolder,
    }
    let source = |mount: &cofferdam_spec::Mount| match mount.bind() {
        Some((path, true)) => Source::ReadOnly(path.into()),
        Some((path, false)) => Source::Writable(path.into()),
        None => Source::EmptyFolder,
    };
    let mounts: &BTreeMap<_, _> = &mounts.iter().map(|mount| (mount.target.clone(), source(mount))).collect();
    let mut all: BTreeMap<PathBuf, Source> = mounts.clone();
    for user in users {
        let Mount::Bind { source: shown, target: alias, read_only } = user else { continue };
        for (target, source) in mounts {
            let Ok(below) = target.strip_prefix(shown) else { continue };
            let source = match source {
                Source::Writable(path) if *read_only => Source::ReadOnly(path.clone()),
                source => source.clone(),
            };
            all.entry(alias.join(below).components().collect()).or_insert(source);
        }
    }
    let render = |(target, source)| match source {
        Source::Writable(source) => Mount::Bind { source, target, read_only: false },
        Source::ReadOnly(source) => Mount::Bind { source, target, read_only: true },
        Source::EmptyFolder => Mount::Hide { target },
    };
    // A folder that is mounted on itself only needs to be a mount point, which the user's mount makes it.
    let is_anchor = |target: &PathBuf, source: &Source| *source == Source::Writable(target.clone());
    all.retain(|target, source| {
        !(is_anchor(target, source) && users.iter().any(|user| user.target() == target))
    });
    all.into_iter().map(render).collect()
}

impl Prepared {
    /// Waits for the set-up, so that no command starts before it has ended.
    pub(crate) fn watch(mut self, notices: Notices) -> Result<Git, Failure> {
        let started = self.starting.take().and_then(|starting| starting.join().ok());
        let (isolation, told) =
            started.ok_or_else(|| GitError::from(io::Error::other("git's set-up crashed")))??;
        told.into_iter().for_each(|text| notices.send(text));
        Ok(Git(Watcher::spawn(isolation, self.trigger, move |text| notices.send(text))))
    }
}

/// The container did not start. Whoever cleans up must not meet a set-up that is still writing.
impl Drop for Prepared {
    fn drop(&mut self) {
        let _ = self.starting.take().map(JoinHandle::join);
    }
}

impl Git {
    async fn call<T: Send + 'static>(
        &self,
        act: impl FnOnce(&Watcher) -> Result<T, GitError> + Send + 'static,
    ) -> Result<T, Failure> {
        let watcher = self.0.clone();
        let outcome = tokio::task::spawn_blocking(move || act(&watcher)).await;
        Ok(outcome.map_err(|error| GitError::from(io::Error::other(error)))??)
    }

    pub(crate) async fn sync(&self) -> Result<Report, Failure> {
        Ok(report(&self.call(Watcher::sync).await?))
    }

    /// The container must have ended.
    pub(crate) async fn finish(&self) -> Result<Report, Failure> {
        Ok(report(&self.call(Watcher::finish).await?))
    }

    /// The branches that a push may move. If that cannot be told, there are none.
    pub(crate) async fn pushable(self, creating: Vec<String>) -> Vec<String> {
        self.call(move |watcher| watcher.pushable(&creating)).await.unwrap_or_default()
    }
}

fn report(summary: &Summary) -> Report {
    let (text, urgent) = (summary.to_string(), summary.needs_attention());
    Report { text, urgent, json: serde_json::json!(summary), ..Report::default() }
}

/// Does the last sync of a run whose supervisor died. For any other run, only the JSON tells of it again.
pub(crate) fn recover(folder: &SandboxFolder) -> Result<Report, Failure> {
    Ok(match cofferdam_git::recover(&folder.git())? {
        Some((summary, true)) => report(&summary),
        Some((summary, false)) => Report { json: report(&summary).json, ..Report::default() },
        None => Report::default(),
    })
}

/// Fails if deleting the folder would lose work.
pub(crate) fn forget(folder: &SandboxFolder) -> Result<(), Failure> {
    Ok(cofferdam_git::check_disposable(&folder.git())?)
}
