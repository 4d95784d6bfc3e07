//! From a request to a plan: everything is read and checked here, and nothing is changed.

mod additions;
mod hooks;
mod mounts;
mod variables;

use std::ffi::OsString;
use std::path::PathBuf;

use cofferdam_diagnostic::Failure;
use cofferdam_runtime::{Host, Kind, Limits, Mount};
use cofferdam_wire::{Job, Transport};
use serde::{Deserialize, Serialize};

pub use self::hooks::HookRequest;
use self::hooks::Hooks;
pub use self::variables::{Variable, read_allowlist};
use crate::git::WorktreePlan;
use crate::profile::HomeFile;
use crate::{Additions, Folders, Name, Network, Profile, Purpose, Settings, Step, Workspace};

#[derive(Debug)]
pub struct Request<'a> {
    pub folders: Folders,
    pub settings: &'a Settings,
    pub workspace: &'a Workspace,
    pub name: Option<Name>,
    pub remove: bool,
    pub transport: Option<Transport>,
    /// Each as `PATH[:TARGET][:ro]`.
    pub mounts: &'a [String],
    /// Globs of the workspace's paths to mask.
    pub hide: &'a [String],
    pub network: Network,
    pub limits: Limits,
    pub hooks: HookRequest<'a>,
    pub preparation: Vec<Step>,
    pub profile: Option<&'a Profile>,
    pub purpose: Purpose,
    pub invocation: Invocation,
}

/// What to run, and with which of the host's variables.
#[derive(Debug)]
pub struct Invocation {
    pub argv: Vec<OsString>,
    pub variables: Vec<Variable>,
    pub allowlist: Option<PathBuf>,
}

/// A sandbox, and the command to run in it.
#[derive(Debug)]
pub struct Launch {
    pub plan: Plan,
    pub preparation: Vec<Step>,
    pub job: Job,
    /// What had to be left out.
    pub notices: Vec<String>,
}

/// All that a supervisor needs to know.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub(crate) name: Name,
    pub(crate) kept: Kept,
    pub(crate) folders: Folders,
    pub(crate) workspace: PathBuf,
    pub(crate) git_dir: Option<PathBuf>,
    pub(crate) engine: Kind,
    pub(crate) image: String,
    pub(crate) transport: Transport,
    /// The user's own. Those for the workspace, git, the home and the guest are added to them.
    pub(crate) mounts: Vec<Mount>,
    /// They keep the read-only ones of those read-only under their other paths.
    pub(crate) aliases: Vec<Mount>,
    pub(crate) network: Network,
    pub(crate) limits: Limits,
    pub(crate) hooks: Hooks,
    pub(crate) worktree: WorktreePlan,
    pub(crate) project: cofferdam_wire::ProjectSetup,
    /// Whether the first command has hooks that say what it is doing. Any other is always working.
    pub(crate) reports_state: bool,
    /// Each client writes its own, once it has joined.
    #[serde(skip)]
    pub(crate) home_files: std::sync::Arc<[HomeFile]>,
}

/// What is left when the last command has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kept {
    All,
    Home,
    Nothing,
}

/// `image` may take minutes, so it is called last, when all else is known to be in order.
pub fn resolve(
    request: Request<'_>,
    image: impl FnOnce() -> Result<(Kind, String, Additions), Failure>,
) -> Result<Launch, Failure> {
    let Request { folders, settings, workspace, mut network, limits, mut preparation, .. } = request;
    let boundary = mounts::Boundary::new(workspace, &folders);
    boundary.check_workspace()?;
    let mut mounts = boundary.resolve(request.mounts)?;
    let aliases = boundary.read_only_aliases(&mounts);
    let hooks = hooks::resolve(&request.hooks, &boundary, &mounts)?;
    let worktree = settings.worktree.plan(workspace, request.hide)?;
    let brokering = request.profile.filter(|_| !network.is_direct());
    let unnamed_floor = variables::unnamed_floor(&request.invocation.variables);
    let mut job = request.invocation.into_job(workspace.cwd.clone(), brokering)?;
    let apply =
        |profile: &Profile| profile.apply(request.purpose, &folders, workspace, &mut job.env, &mut network);
    let mut agent = request.profile.map(apply).transpose()?.unwrap_or_default();
    agent.yield_to(&mounts);
    mounts.extend(agent.mount);
    let home_files = agent.files.into();
    let (engine, image, project) = image()?;
    let project = additions::Rendered::from(project);
    limits.check_enforced(engine, Host::this())?;
    let dropped = project.limits.check_enforced(engine, Host::this()).err();
    agent.notices.extend(dropped.map(|why| format!("a limit of the project's has no effect: {why}")));
    // Apple's engine makes a virtual machine for each start anyway.
    let kept = if engine == Kind::Apple { Kept::Home } else { Kept::All };
    let (name, kept) = match (request.name, request.remove) {
        (Some(name), true) => (name, Kept::Home),
        (None, true) => (workspace.name().throwaway(), Kept::Nothing),
        (name, false) => (name.unwrap_or_else(|| workspace.name()), kept),
    };
    // A mounted socket does not reach into a virtual machine.
    let local = cfg!(target_os = "linux") && engine != Kind::Apple && !limits.has_own_kernel();
    let usual = if local { Transport::Socket } else { Transport::Stdio };
    let transport = request.transport.or(settings.transport).unwrap_or(usual);
    if !project.mounts.is_empty() {
        let all = boundary.resolve(&[request.mounts, &project.mounts].concat())?;
        hooks::resolve(&request.hooks, &boundary, &all)?;
        let is_free = |mount: &Mount| mounts.iter().all(|taken| taken.target() != mount.target());
        mounts.extend(all.into_iter().filter(is_free).collect::<Vec<_>>());
    }
    network.add_project(&project.ports, &project.allow)?;
    preparation.extend(project.steps);
    let (limits, project) = (additions::merge_limits(limits, project.limits), project.setup);
    job.env.retain(|name, _| {
        !unnamed_floor.contains(&name.as_str()) || project.env.iter().all(|(set, _)| set != name)
    });
    let (git_dir, workspace) = (workspace.git_dir(), workspace.root.clone());
    Ok(Launch {
        plan: Plan {
            name,
            kept,
            folders,
            workspace,
            git_dir,
            engine,
            image,
            transport,
            mounts,
            aliases,
            network,
            limits,
            hooks,
            worktree,
            project,
            reports_state: request.profile.is_some_and(|profile| profile.reports_state),
            home_files,
        },
        preparation,
        job,
        notices: agent.notices,
    })
}

impl Invocation {
    pub fn into_job(self, cwd: PathBuf, profile: Option<&Profile>) -> Result<Job, Failure> {
        let listed =
            self.allowlist.as_deref().map(variables::read_allowlist).transpose()?.unwrap_or_default();
        // An agent's key on a list of variables still stays on the host.
        let listed =
            listed.into_iter().filter(|it| !profile.is_some_and(|profile| profile.brokers(it.name())));
        let env = variables::select(&std::env::vars_os().collect(), listed.chain(self.variables));
        Ok(Job { argv: self.argv, env, cwd, ..Job::default() })
    }
}

impl Plan {
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Why a command with the other plan cannot join a sandbox that runs with this one.
    pub(crate) fn difference(&self, other: &Self) -> Option<&'static str> {
        [
            ("workspace", self.workspace != other.workspace),
            ("engine", self.engine != other.engine),
            ("image", self.image != other.image),
            ("set of mounts", self.mounts != other.mounts),
            ("set of hidden paths and shared caches", self.worktree != other.worktree),
            ("set of limits", self.limits != other.limits),
            ("set of relays and host commands", self.hooks != other.hooks),
            ("set of network rules", self.network != other.network),
        ]
        .into_iter()
        .find_map(|(what, differs)| differs.then_some(what))
    }
}
