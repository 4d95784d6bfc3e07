//! What each sandbox is doing. Its supervisor writes that down, so a listing asks no engine.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, thread};

use cofferdam_runtime::Kind;
use cofferdam_wire::AgentState;
use serde::{Deserialize, Serialize};

use crate::state::SandboxFolder;
use crate::{Folders, Name, Plan, SandboxError};

const FILE: &str = "status.json";
const POLL: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Starting,
    Working,
    Idle,
    NeedsInput,
    Exited,
}

impl State {
    const ALL: [Self; 5] = [Self::Starting, Self::Working, Self::Idle, Self::NeedsInput, Self::Exited];

    fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Working => "working",
            Self::Idle => "idle",
            Self::NeedsInput => "needs-input",
            Self::Exited => "exited",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for State {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|state| state.name() == name);
        known.ok_or_else(|| format!("choose from {}", Self::ALL.map(Self::name).join(", ")))
    }
}

impl From<AgentState> for State {
    fn from(state: AgentState) -> Self {
        match state {
            AgentState::Working => Self::Working,
            AgentState::Idle => Self::Idle,
            AgentState::NeedsInput => Self::NeedsInput,
        }
    }
}

/// One row of `ps`.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Status {
    pub name: Name,
    pub state: State,
    /// The status of the last `run` that ended. Null while it runs, and if it was cut off.
    pub exit_status: Option<u8>,
    /// The supervisor's, while it runs.
    pub pid: Option<u32>,
    pub worktree: PathBuf,
    pub branch: Option<String>,
    pub engine: Kind,
    pub image: String,
    /// Seconds since 1970.
    pub started: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    pub(crate) status: Status,
    /// The host's git dir for the worktree, as found before the sandbox could change anything.
    git_dir: Option<PathBuf>,
}

impl Stored {
    pub(crate) fn starting(plan: &Plan) -> Self {
        let status = Status {
            name: plan.name.clone(),
            state: State::Starting,
            exit_status: None,
            pid: Some(std::process::id()),
            worktree: plan.workspace.clone(),
            branch: None,
            engine: plan.engine,
            image: plan.image.clone(),
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        };
        Self { status, git_dir: plan.git_dir.clone() }
    }

    pub(crate) fn save(&self, folder: &SandboxFolder) -> Result<(), SandboxError> {
        folder.store(FILE, self)
    }
}

/// `None` for a sandbox that does not exist, or has never started.
pub(crate) fn read(folder: &SandboxFolder) -> Result<Option<Status>, SandboxError> {
    // Asked first: once the lock is free, the file is final.
    let held = folder.is_claimed();
    let Some(Stored { mut status, git_dir }) = folder.load(FILE)? else { return Ok(None) };
    status.branch = git_dir.as_deref().and_then(branch);
    if !held || status.state == State::Exited {
        (status.state, status.pid) = (State::Exited, None);
    }
    Ok(Some(status))
}

fn branch(git_dir: &Path) -> Option<String> {
    let head = std::fs::read_to_string(git_dir.join("HEAD")).ok()?;
    match head.trim_end().strip_prefix("ref: refs/heads/")? {
        // A reftable repository keeps its HEAD elsewhere.
        ".invalid" => {
            let mut git = Command::new("git");
            let output =
                git.arg("--git-dir").arg(git_dir).args(["branch", "--show-current"]).output().ok()?;
            Some(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
                .filter(|name| !name.is_empty())
        }
        name => Some(name.to_owned()),
    }
}

pub fn status(folders: &Folders, name: &Name) -> Result<Option<Status>, SandboxError> {
    read(&SandboxFolder::new(folders, name))
}

/// The engine's name for a sandbox's container, if it has one.
pub fn container_name(folders: &Folders, name: &Name) -> Result<Option<String>, SandboxError> {
    Ok(SandboxFolder::new(folders, name).record()?.and_then(|record| record.container))
}

pub fn names(folders: &Folders) -> Vec<Name> {
    SandboxFolder::all(folders).into_iter().map(|folder| folder.name).collect()
}

pub fn list(folders: &Folders) -> Vec<Result<Status, SandboxError>> {
    SandboxFolder::all(folders).iter().filter_map(|folder| read(folder).transpose()).collect()
}

/// The sandbox that a verb with no name means: the worktree's own, unless only another of its sandboxes runs.
pub fn locate(folders: &Folders, worktree: &Path) -> Result<Name, SandboxError> {
    let own = Name::of_workspace(worktree);
    if SandboxFolder::new(folders, &own).is_claimed() {
        return Ok(own);
    }
    let live = |status: &Status| status.worktree == worktree && status.state != State::Exited;
    let mut names: Vec<Name> =
        list(folders).into_iter().flatten().filter(live).map(|status| status.name).collect();
    match names.len() {
        0 | 1 => Ok(names.pop().unwrap_or(own)),
        _ => Err(SandboxError::Ambiguous { names }),
    }
}

/// Blocks until the sandbox is in one of the states. It fails if the sandbox ends in another.
pub fn wait(
    folders: &Folders,
    name: &Name,
    states: &[State],
    limit: Option<Duration>,
) -> Result<Status, SandboxError> {
    let (folder, began) = (SandboxFolder::new(folders, name), Instant::now());
    let mut status = read(&folder)?.ok_or_else(|| SandboxError::Unknown { name: name.clone() })?;
    while !states.contains(&status.state) {
        if status.state == State::Exited {
            return Err(SandboxError::NotRunning { name: name.clone() });
        }
        if limit.is_some_and(|limit| began.elapsed() >= limit) {
            return Err(SandboxError::WaitTimeout { name: name.clone(), state: status.state });
        }
        thread::sleep(POLL);
        // A sandbox started with --rm takes its folder along.
        status = read(&folder)?.unwrap_or(Status { state: State::Exited, pid: None, ..status });
    }
    Ok(status)
}
