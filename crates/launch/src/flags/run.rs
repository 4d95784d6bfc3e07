//! The options that describe a sandbox.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::options::{Command, RunOptions, Variable, VariableOptions};
use cofferdam_diagnostic::Failure;
use cofferdam_git::Hiding;
use cofferdam_image::Budget;
use cofferdam_wire::Transport;

use super::bridges::BridgeFlags;
use super::image::{ImageFlags, Style};
use super::limits::LimitFlags;
use super::network::NetworkFlags;
use super::own::OwnFlags;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sandbox")]
pub struct RunFlags {
    /// The sandbox's name [default: derived from the worktree]
    #[arg(long)]
    name: Option<String>,
    /// Remove the container afterwards, and the home too unless the sandbox is named
    #[arg(long)]
    rm: bool,
    /// Mount a host path, at the same path unless TARGET is given. There, ~ is the sandbox's home
    #[arg(long, value_name = "PATH[:TARGET][:ro]")]
    mount: Vec<String>,
    #[command(flatten)]
    variables: VariableFlags,
    /// What carries the channel to the guest [default: socket on Linux, else stdio]
    #[arg(long, value_name = "socket|stdio", env = "COFFERDAM_TRANSPORT", value_parser = transport)]
    transport: Option<Transport>,
    /// Add this agent and its set-up, for a command that starts it. With no command, it is started
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The name that this process shows in the process table [default: the agent's]
    #[arg(long = "as", value_name = "NAME")]
    shown_as: Option<String>,
    /// Run this image as it is: nothing is built, and no devcontainer.json is read
    #[arg(long, value_name = "REF", conflicts_with_all = ["ImageFlags", "no_cache"])]
    image: Option<String>,
    /// In a cluster, push the image that is built to this repository, and run it by its digest
    #[arg(long, value_name = "REPO")]
    push: Option<String>,
    /// Run none of the project's lifecycle commands and entrypoints
    #[arg(long)]
    skip_hooks: bool,
    /// Do not let commands have the distribution's packages installed
    #[arg(long, env = "COFFERDAM_NO_INSTALL", value_parser = clap::builder::FalseyValueParser::new())]
    no_install: bool,
    /// Run this shell command, with a message added, when a detached agent needs input or finishes
    #[arg(long, value_name = "COMMAND")]
    notify: Option<String>,
    #[command(flatten)]
    own: OwnFlags,
    #[command(flatten)]
    build: ImageFlags,
    #[command(flatten)]
    network: NetworkFlags,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    bridges: BridgeFlags,
    #[command(flatten)]
    worktree: WorktreeFlags,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Worktree")]
struct WorktreeFlags {
    /// Run in BRANCH's worktree; the branch and the worktree are made if need be
    #[arg(long, value_name = "BRANCH")]
    worktree: Option<String>,
    /// Where that branch starts, if it is new [default: HEAD]
    #[arg(long, value_name = "REF", requires = "worktree")]
    from: Option<String>,
    /// Show the matching files and folders of the worktree as empty and read-only
    #[arg(long, value_name = "GLOB")]
    hide: Vec<String>,
    /// Let the sandbox read the matching credential files, which would be hidden
    #[arg(long, value_name = "GLOB")]
    show: Vec<String>,
    /// Keep this folder of the worktree apart from the host's, as for .venv
    #[arg(long, value_name = "PATH")]
    private: Vec<PathBuf>,
    /// Work on the repository at PATH too, with the same git isolation
    #[arg(long, value_name = "PATH")]
    repo: Vec<PathBuf>,
    /// Copy the worktree in, and its changes back, as a remote runtime always does
    #[arg(long)]
    copy: bool,
}

#[derive(Debug, clap::Args)]
pub struct VariableFlags {
    /// Pass a variable in; without a value, the host's
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Pass in the variables that FILE names, one a line
    #[arg(long, value_name = "FILE")]
    env_allowlist: Option<PathBuf>,
    /// One line of such a file, as `wrap` passes it on
    #[arg(long, hide = true)]
    env_listed: Vec<OsString>,
}

fn transport(name: &str) -> Result<Transport, &'static str> {
    Transport::named(name).ok_or("choose socket or stdio")
}

impl VariableFlags {
    pub fn options(self) -> Result<VariableOptions, Failure> {
        let parse = |texts: &[OsString]| {
            texts
                .iter()
                .map(|text| Variable::parse(text))
                .collect::<Result<_, _>>()
        };
        Ok(VariableOptions {
            named: parse(&self.env)?,
            listed: parse(&self.env_listed)?,
            allowlist: self.env_allowlist,
        })
    }
}

impl RunFlags {
    pub fn progress(&self) -> Style {
        self.build.building.progress
    }

    pub fn options(self, command: Command) -> Result<RunOptions, Failure> {
        Ok(RunOptions {
            folder: ".".into(),
            branch: self.worktree.worktree,
            from: self.worktree.from,
            name: self.name.as_deref().map(str::parse).transpose()?,
            remove: self.rm,
            agent: self.agent,
            command,
            variables: self.variables.options()?,
            mounts: self.mount,
            hiding: Hiding {
                hide: self.worktree.hide,
                show: self.worktree.show,
            },
            private: self.worktree.private,
            repositories: self.worktree.repo,
            copy: self.worktree.copy,
            own: self.own.options(),
            notify: self.notify,
            transport: self.transport,
            image: self.image,
            push: self.push,
            build: self.build.options(Budget::default()),
            skip_project_steps: self.skip_hooks,
            no_install: self.no_install,
            network: self.network.options()?,
            limits: self.limits.limits(),
            bridges: self.bridges.options(),
            ..RunOptions::default()
        })
    }
}
