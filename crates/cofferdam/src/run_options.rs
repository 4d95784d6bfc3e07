//! The options that describe a sandbox, and the plan that they give.

use std::ffi::OsString;
use std::path::PathBuf;

use cofferdam_diagnostic::Failure;
use cofferdam_sandbox::{
    Invocation, Launch, Name, Profile, Purpose, Request, Settings, Transport, Variable, Workspace,
};

use crate::context::Context;
use crate::hook_options::HookOptions;
use crate::image_options::ImageOptions;
use crate::limit_options::LimitOptions;
use crate::network_options::NetworkOptions;
use crate::worktree_options::WorktreeOptions;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sandbox")]
pub(crate) struct RunOptions {
    /// The sandbox's name [default: derived from the worktree]
    #[arg(long)]
    name: Option<String>,
    /// Remove the container afterwards, and the home too unless the sandbox is named
    #[arg(long)]
    pub(crate) rm: bool,
    /// Mount a host path, at the same path unless TARGET is given
    #[arg(long, value_name = "PATH[:TARGET][:ro]")]
    mount: Vec<String>,
    #[command(flatten)]
    variables: VariableOptions,
    /// What carries the channel to the guest [default: socket on Linux, else stdio]
    #[arg(long, value_name = "socket|stdio", env = "COFFERDAM_TRANSPORT", value_parser = transport)]
    transport: Option<Transport>,
    /// Add this agent and its set-up, for a command that starts it
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// The name that this process shows in the process table [default: the agent's]
    #[arg(long = "as", value_name = "NAME")]
    pub(crate) shown_as: Option<String>,
    /// Run this image as it is: nothing is built, and no devcontainer.json is read
    #[arg(long, value_name = "REF", conflicts_with_all = ["ImageOptions", "no_cache"])]
    image: Option<String>,
    /// Run none of the project's lifecycle commands and entrypoints
    #[arg(long)]
    skip_hooks: bool,
    #[command(flatten)]
    build: ImageOptions,
    #[command(flatten)]
    network: NetworkOptions,
    #[command(flatten)]
    limits: LimitOptions,
    #[command(flatten)]
    hooks: HookOptions,
    #[command(flatten)]
    worktree: WorktreeOptions,
}

#[derive(Debug, clap::Args)]
pub(crate) struct VariableOptions {
    /// Pass a variable in; without a value, the host's
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Pass in the variables that FILE names, one a line
    #[arg(long, value_name = "FILE")]
    env_allowlist: Option<PathBuf>,
}

fn transport(name: &str) -> Result<Transport, &'static str> {
    Transport::named(name).ok_or("choose socket or stdio")
}

impl VariableOptions {
    pub(crate) fn invocation(&self, argv: Vec<OsString>) -> Result<Invocation, Failure> {
        let variables = self.env.iter().map(|text| Variable::parse(text)).collect::<Result<_, _>>()?;
        Ok(Invocation { argv, variables, allowlist: self.env_allowlist.clone() })
    }
}

impl RunOptions {
    /// Finds the mistakes that depend on no worktree, variable or engine.
    pub(crate) fn check(&self, context: &Context) -> Result<(), Failure> {
        self.name.as_deref().map(str::parse::<Name>).transpose()?;
        self.agent.as_deref().map(|name| context.profile(name)).transpose()?;
        self.variables.invocation(Vec::new())?;
        self.network.request().map(drop)
    }

    /// Builds the image too, unless it is a `dry_run`.
    pub(crate) fn resolve(
        &self,
        context: &Context,
        profile: Option<&Profile>,
        argv: Vec<OsString>,
        dry_run: bool,
    ) -> Result<(Launch, Workspace), Failure> {
        let purpose = if dry_run { Purpose::Preview } else { Purpose::Run };
        let workspace = self.worktree.workspace(context, purpose)?;
        Ok((self.resolve_in(context, &workspace, profile, argv, purpose)?, workspace))
    }

    pub(crate) fn resolve_in(
        &self,
        context: &Context,
        workspace: &Workspace,
        profile: Option<&Profile>,
        argv: Vec<OsString>,
        purpose: Purpose,
    ) -> Result<Launch, Failure> {
        let dry_run = purpose == Purpose::Preview;
        let folders = context.folders()?;
        let settings = Settings::load(&folders.config)?;
        let (limits, preparation) = self.limits.resolve()?;
        let runtime = limits.runtime.clone().filter(|_| !dry_run);
        let request = Request {
            folders,
            settings: &settings,
            workspace,
            name: self.name.as_deref().map(str::parse).transpose()?,
            remove: self.rm,
            transport: self.transport,
            mounts: &self.mount,
            hide: &self.worktree.hide,
            network: self.network.resolve(&settings, workspace, profile)?,
            limits,
            hooks: self.hooks.request(),
            preparation,
            profile,
            purpose,
            invocation: self.variables.invocation(argv)?,
        };
        let launch = cofferdam_sandbox::resolve(request, || {
            let engine = context.engine()?;
            runtime.map(|runtime| engine.check_runtime(&runtime)).transpose()?;
            let (image, mut additions) = match &self.image {
                Some(image) if dry_run => (image.clone(), Default::default()),
                Some(image) => (engine.image_to_run(image)?, Default::default()),
                None => {
                    self.build.for_run(context, &engine, workspace, profile, &self.worktree.hide, dry_run)?
                }
            };
            if self.skip_hooks {
                additions.steps.clear();
            }
            Ok((engine.kind(), image, additions))
        })?;
        launch.notices.iter().for_each(crate::output::notice);
        Ok(launch)
    }
}
