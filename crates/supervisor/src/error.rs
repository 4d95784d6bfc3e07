//! What can go wrong between a plan and a command's exit.

use std::io;
use std::path::PathBuf;

use cofferdam_diagnostic::Diagnose;
use cofferdam_spec::Name;
use cofferdam_spec::service::Side;
use cofferdam_wire::service::Part;

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("there is no sandbox named {name}")]
    Unknown { name: Name },
    #[error("the sandbox {name} belongs to {}", workspace.display())]
    Elsewhere { name: Name, workspace: PathBuf },
    #[error("the sandbox {name} is running with another {difference}")]
    Busy { name: Name, difference: String },
    #[error("the sandbox {name} is running")]
    Running { name: Name },
    #[error("the sandbox {name} is run by another version of cofferdam")]
    OtherVersion { name: Name, pid: Option<u32> },
    #[error("the supervisor of {name} has given no answer for 30 s")]
    NoAnswer { name: Name, pid: Option<u32> },
    #[error("the sandbox {name} is not running")]
    NotRunning { name: Name },
    #[error("the sandbox {name} has no detached command")]
    NotDetached { name: Name },
    #[error("{name} has a question or a menu open")]
    DialogOpen { name: Name },
    #[error("the agent in {name} has not taken the prompt")]
    NotTaken { name: Name },
    #[error("{why}")]
    BadPrompt { why: &'static str },
    #[error("the work of {name} is not all on the host: {why}")]
    WorkMissing { name: Name, why: String },
    #[error("the container of {name} may hold work that has not come back: {why}")]
    NotBack {
        name: Name,
        why: String,
        file: PathBuf,
    },
    #[error("the host is not up to date with the sandbox: {0}")]
    Behind(#[source] io::Error),
    #[error("several sandboxes fit: {}", names.iter().map(Name::as_str).collect::<Vec<_>>().join(", "))]
    Ambiguous { names: Vec<Name> },
    #[error("the time is up, and the state of {name} is {state}")]
    WaitTimeout { name: Name, state: &'static str },
    #[error("{label} failed: {why}")]
    StepFailed { label: String, why: String },
    #[error("{} failed: {why}", title(side))]
    ServiceFailed { side: Side, why: String },
    #[error("the sandbox has no service named {service}")]
    UnknownService { service: String, known: Vec<String> },
    #[error("the service {service} has not started")]
    ServiceDown { service: String },
    #[error("the sandbox did not start: {why}")]
    NotStarted { why: String },
    #[error("the sandbox did not start: its supervisor failed: {0}")]
    NoSupervisor(#[source] io::Error),
    #[error("the sandbox was stopped while it was starting")]
    Stopped,
    #[error("the sandbox ended while the command was running: {why}")]
    Lost { why: String },
    #[error("the image has no program `{program}`")]
    ProgramMissing { program: String },
    #[error("cannot run `{program}` in the sandbox: {why}")]
    ProgramUnrunnable { program: String, why: String },
    #[error("this needs a terminal")]
    NoTerminal,
    #[error("cannot use the terminal: {0}")]
    Terminal(#[source] io::Error),
    #[error("{text:?} is not a port to publish")]
    BadPublish { text: String },
    #[error("port {port} inside cannot be both published and the host's localhost:{port}")]
    PortTwice { port: u16 },
    #[error("cannot open the port: {0}")]
    Port(#[source] io::Error),
}

fn title(side: &Side) -> String {
    match side.part {
        Part::Engine => "the private Docker engine".into(),
        _ => format!("the service {}", side.name),
    }
}

impl Diagnose for SandboxError {
    fn code(&self) -> &'static str {
        match self {
            Self::Unknown { .. } => "unknown_sandbox",
            Self::Elsewhere { .. } => "sandbox_elsewhere",
            Self::Busy { .. } | Self::Running { .. } => "sandbox_busy",
            Self::OtherVersion { .. } => "other_version",
            Self::NoAnswer { .. } => "no_answer",
            Self::NotRunning { .. } => "sandbox_not_running",
            Self::NotDetached { .. } => "sandbox_not_detached",
            Self::DialogOpen { .. } => "dialog_open",
            Self::NotTaken { .. } => "prompt_not_taken",
            Self::BadPrompt { .. } => "bad_prompt",
            Self::WorkMissing { .. } | Self::NotBack { .. } | Self::Behind(_) => "unsynced_work",
            Self::Ambiguous { .. } => "ambiguous_sandbox",
            Self::WaitTimeout { .. } => "wait_timeout",
            Self::StepFailed { .. } => "step_failed",
            Self::ServiceFailed { .. } | Self::ServiceDown { .. } => "service_failed",
            Self::UnknownService { .. } => "unknown_service",
            Self::NotStarted { .. } | Self::NoSupervisor(_) | Self::Stopped => {
                "sandbox_not_started"
            }
            Self::Lost { .. } => "sandbox_lost",
            Self::ProgramMissing { .. } => "program_missing",
            Self::ProgramUnrunnable { .. } => "program_unrunnable",
            Self::Terminal(_) | Self::NoTerminal => "terminal",
            Self::BadPublish { .. } => "bad_publish",
            Self::PortTwice { .. } => "network_conflict",
            Self::Port(_) => "port_unavailable",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::Unknown { .. } => {
                "change to the sandbox's worktree, or give a name or a branch that `cofferdam ps` lists"
            }
            Self::Elsewhere { name, .. } => {
                return format!("go on with it by `cofferdam resume {name}`, or run in its folder with -C; for a new one here, choose another --name");
            }
            Self::DialogOpen { name } | Self::NotTaken { name } => {
                return format!("see to it with `cofferdam attach {name}`");
            }
            Self::BadPrompt { .. } => "give up to 1 MiB of UTF-8 text, or name a file for the agent to read",
            Self::WorkMissing { name, .. } => {
                return format!("the sandbox keeps it; correct the cause, and run `cofferdam sync {name}`");
            }
            Self::NotBack { name, file, .. } => {
                return format!("correct the cause, and run `cofferdam sync {name}`; to give that work up, delete {}", file.display());
            }
            Self::Behind(_) => "the sandbox keeps its work while it runs; correct the cause, and run `cofferdam sync`",
            Self::Busy { .. } => {
                "join it with `cofferdam exec` or by repeating its options, or stop it first, which keeps its history"
            }
            Self::Running { .. } => "stop it first with `cofferdam stop`, or use `cofferdam rm --force`",
            Self::OtherVersion { pid: Some(pid), .. } => {
                return format!(
                    "let its command end, or end it with `kill {pid}`, which keeps its work; then try again"
                );
            }
            Self::NoAnswer { pid: Some(pid), .. } => {
                return format!("wake it with `kill -CONT {pid}`, or end it with `kill -9 {pid}`; `cofferdam sync` then brings its work");
            }
            Self::NoAnswer { .. } => "end its process; `cofferdam sync` then brings its work",
            Self::OtherVersion { .. } => "let its command end, then try again",
            Self::NotRunning { name } => return format!("start it again with `cofferdam resume {name}`"),
            Self::NotDetached { .. } => {
                "use the terminal that started it, or open a shell with `cofferdam exec`; for the next time, add --detach"
            }
            Self::Ambiguous { .. } => "name one of them",
            Self::WaitTimeout { .. } => "wait again, or allow more time with --timeout",
            Self::StepFailed { .. } => "correct that command, and run again: it is tried until it succeeds",
            Self::ServiceFailed { side, .. } if side.part == Part::Engine => {
                "if the image lacks Docker, add --toolchain container-runtime; otherwise see `cofferdam doctor --nested-docker`"
            }
            Self::ServiceFailed { .. } => "correct it in the Compose file; `cofferdam config` shows what is withheld",
            Self::ServiceDown { .. } => "`cofferdam ps --json` says why",
            Self::UnknownService { known, .. } if known.is_empty() => "start the sandbox with --compose FILE",
            Self::UnknownService { known, .. } => return format!("choose from {}", known.join(", ")),
            Self::NotStarted { .. } => "check the options; --dry-run shows the plan",
            Self::NoSupervisor(_) => "run again with -v, which shows each step",
            Self::Stopped => "run it again",
            Self::Lost { .. } => "run `cofferdam sync` to bring in its last commits, or just run again",
            Self::ProgramMissing { .. } => {
                "check the name, or install it with --apt, --toolchain, --feature or another --base"
            }
            Self::ProgramUnrunnable { .. } => "make it executable, or name its interpreter first",
            Self::NoTerminal => "use `cofferdam ps`, or add --json",
            Self::Terminal(_) => "run it in the foreground, or redirect stdin and stdout",
            Self::BadPublish { .. } => "write --publish PORT or --publish HOSTPORT:PORT, from 1 to 65535",
            Self::PortTwice { .. } => "move one of the two servers to another port",
            Self::Port(_) => "stop the server that has that port, and try again",
        }
        .into()
    }
}
