//! What can go wrong between a request and a command's exit.

use std::io;
use std::path::PathBuf;

use cofferdam_diagnostic::Diagnose;

use crate::{Name, State};

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("{} cannot be a workspace: {why}", path.display())]
    UnsafeWorkspace { path: PathBuf, why: String },
    #[error("cannot mount {spec}: {why}")]
    BadMount { spec: String, why: String },
    #[error("refusing to mount {}: {why}", path.display())]
    UnsafeMount { path: PathBuf, why: String },
    #[error("{place}: `{name}` is not a variable's name")]
    BadVariable { place: String, name: String },
    #[error("`{name}` cannot name a sandbox")]
    BadName { name: String },
    #[error("{}: {why}", path.display())]
    BadFile { path: PathBuf, why: String },
    #[error("cannot use cofferdam's own files: {0}")]
    Storage(#[from] io::Error),
    #[error("this user has no home directory")]
    NoHome,
    #[error("{} belongs to another user", path.display())]
    ForeignState { path: PathBuf },
    #[error("{} has format {format}, which is newer than this cofferdam", path.display())]
    NewerState { path: PathBuf, format: u32 },
    #[error("there is no sandbox named {name}")]
    Unknown { name: Name },
    #[error("the sandbox {name} belongs to {}", workspace.display())]
    Elsewhere { name: Name, workspace: PathBuf },
    #[error("the sandbox {name} is running with another {difference}")]
    Busy { name: Name, difference: &'static str },
    #[error("the sandbox {name} is running")]
    Running { name: Name },
    #[error("the sandbox {name} is not running")]
    NotRunning { name: Name },
    #[error("the sandbox {name} has no detached command")]
    NotDetached { name: Name },
    #[error("several sandboxes run in this worktree: {}", names.iter().map(Name::as_str).collect::<Vec<_>>().join(", "))]
    Ambiguous { names: Vec<Name> },
    #[error("the time is up, and the state of {name} is {state}")]
    WaitTimeout { name: Name, state: State },
    #[error("cannot use {option} {spec}: {why}")]
    BadHook { option: &'static str, spec: String, why: String },
    #[error("{label} failed: {why}")]
    StepFailed { label: String, why: String },
    #[error("the sandbox did not start: {why}")]
    NotStarted { why: String },
    #[error("the sandbox ended while the command was running: {why}")]
    Lost { why: String },
    #[error("the image has no program `{program}`")]
    ProgramMissing { program: String },
    #[error("cannot run `{program}` in the sandbox: {why}")]
    ProgramUnrunnable { program: String, why: String },
    #[error("cannot use the terminal: {0}")]
    Terminal(io::Error),
}

impl Diagnose for SandboxError {
    fn code(&self) -> &'static str {
        match self {
            Self::UnsafeWorkspace { .. } => "unsafe_workspace",
            Self::BadMount { .. } => "bad_mount",
            Self::UnsafeMount { .. } => "unsafe_mount",
            Self::BadVariable { .. } => "bad_variable",
            Self::BadName { .. } => "bad_name",
            Self::BadFile { .. } => "bad_file",
            Self::Storage(_) => "storage",
            Self::NoHome => "no_home",
            Self::ForeignState { .. } => "foreign_state",
            Self::NewerState { .. } => "newer_state",
            Self::Unknown { .. } => "unknown_sandbox",
            Self::Elsewhere { .. } => "sandbox_elsewhere",
            Self::Busy { .. } | Self::Running { .. } => "sandbox_busy",
            Self::NotRunning { .. } => "sandbox_not_running",
            Self::NotDetached { .. } => "sandbox_not_detached",
            Self::Ambiguous { .. } => "ambiguous_sandbox",
            Self::WaitTimeout { .. } => "wait_timeout",
            Self::BadHook { .. } => "bad_hook",
            Self::StepFailed { .. } => "step_failed",
            Self::NotStarted { .. } => "sandbox_not_started",
            Self::Lost { .. } => "sandbox_lost",
            Self::ProgramMissing { .. } => "program_missing",
            Self::ProgramUnrunnable { .. } => "program_unrunnable",
            Self::Terminal(_) => "terminal",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::UnsafeWorkspace { .. } => "change to a project's folder, or name one with -C",
            Self::BadMount { .. } => "write --mount PATH[:TARGET][:ro], with a PATH that exists and an absolute TARGET",
            Self::UnsafeMount { .. } => "mount a narrower folder, by its real path, or add :ro if only writing is refused",
            Self::BadVariable { .. } => "a name has only letters, digits and `_`, and does not start with a digit",
            Self::BadName { .. } => "use up to 63 letters, digits, `-`, `_` and inner single dots, starting with a letter or digit",
            Self::BadFile { .. } => "correct that file, and save it as UTF-8",
            Self::Storage(_) => "check that folder's permissions and free space, or move it with XDG_STATE_HOME or XDG_CACHE_HOME",
            Self::NoHome => "set HOME",
            Self::ForeignState { .. } => "set XDG_STATE_HOME and XDG_CACHE_HOME to folders of your own",
            Self::NewerState { .. } => "upgrade cofferdam",
            Self::Unknown { .. } => "change to the sandbox's worktree, or give the name that it was started with",
            Self::Elsewhere { name, .. } => {
                return format!("choose another --name, or remove that sandbox with `cofferdam rm {name}`");
            }
            Self::Busy { .. } => "repeat its options to join it, or start a second sandbox with --name or --rm",
            Self::Running { .. } => "stop it first with `cofferdam stop`, or use `cofferdam rm --force`",
            Self::NotRunning { .. } => "start it with `cofferdam run`; `cofferdam ps` lists all sandboxes",
            Self::NotDetached { .. } => "use the terminal that started it, or open a shell with `cofferdam exec bash`",
            Self::Ambiguous { .. } => "name one of them",
            Self::WaitTimeout { .. } => "wait again, or allow more time with --timeout",
            Self::BadHook { .. } => "name a path in a folder that exists, outside the worktree and the writable mounts",
            Self::StepFailed { .. } => "correct that command, and run again: it is tried until it succeeds",
            Self::NotStarted { .. } => "check the options, and that the image is for this machine's architecture; --dry-run shows the plan",
            Self::Lost { .. } => "run `cofferdam sync` to bring in its last commits, or just run again",
            Self::ProgramMissing { .. } => "check the name, or install it with --feature, --toolchain or another --base",
            Self::ProgramUnrunnable { .. } => "make it executable, or name its interpreter first",
            Self::Terminal(_) => "run it in the foreground, or redirect stdin and stdout",
        }
        .into()
    }
}
