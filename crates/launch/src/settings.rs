//! The options, `config.toml`, the agent's profile and this process's variables, resolved once.
//! It reads the host, and changes nothing.

pub(crate) mod network;
mod remote;

use std::collections::BTreeMap;
use std::ffi::OsString;

use cofferdam_agent::{AgentSetup, Profile, Purpose};
use cofferdam_diagnostic::Failure;
use cofferdam_git::{GitError, Hiding, Repository, Workspace};
use cofferdam_spec::Name;
use cofferdam_supervisor::{Kept, Network, secret_from_variable};
use cofferdam_wire::Environment;

use crate::briefing::briefing;
use crate::options::{Command, RunOptions};
use crate::user::User;

pub(crate) struct Settings {
    pub(crate) options: RunOptions,
    /// With a branch in the options, it need not exist yet.
    pub(crate) workspace: Workspace,
    pub(crate) name: Name,
    pub(crate) kept: Kept,
    pub(crate) hide: Hiding,
    pub(crate) profile: Option<Profile>,
    pub(crate) agent: AgentSetup,
    pub(crate) argv: Vec<OsString>,
    pub(crate) env: Environment,
    pub(crate) network: Network,
    pub(crate) secret_digests: BTreeMap<String, String>,
}

impl Settings {
    /// `here` is the workspace around the options' folder.
    pub(crate) fn resolve(
        user: &User<'_>,
        options: RunOptions,
        here: &Workspace,
        purpose: Purpose,
    ) -> Result<Self, Failure> {
        let User {
            folders, config, ..
        } = user;
        let profile = options
            .agent
            .as_ref()
            .map(|name| Profile::load(name, &folders.config))
            .transpose()?;
        let workspace = match &options.branch {
            Some(branch) => beside(
                here,
                repository_of(here)?.worktree_for(branch, &config.worktree.folder(folders))?,
            ),
            None => here.clone(),
        };
        let (name, kept) = match (options.name.clone(), options.remove) {
            (Some(name), true) => (name, Kept::Home),
            (None, true) => (workspace.name().throwaway(), Kept::Nothing),
            (name, false) => (name.unwrap_or_else(|| workspace.name()), Kept::All),
        };
        let argv = match (&options.command, &profile) {
            (Command::Agent(args), Some(agent)) => {
                let preset = [&agent.program]
                    .into_iter()
                    .chain(&agent.args)
                    .map(OsString::from);
                preset.chain(args.iter().cloned()).collect()
            }
            (Command::Agent(argv) | Command::Program(argv), _) => argv.clone(),
        };

        let mut network = network::resolve(
            &options.network,
            &config.network,
            &here.remote_urls()?,
            &folders.home,
        )?;
        network.saved = config.rules_of(here.project(), folders);
        network::add_denials(&mut network, &options.network, &config.network);
        let mut env = variables(user, &options, profile.as_ref(), &mut network)?;
        let agent = match &profile {
            Some(profile) => AgentSetup::new(
                profile,
                purpose,
                folders,
                &workspace,
                &env,
                &network.secrets,
                briefing(&name, &options, !network.is_direct()),
            )?,
            None => AgentSetup::default(),
        };
        network::allow(&mut network, &agent.hosts)?;
        if let Some(login) = agent.login.clone() {
            network::add_login(&mut network, login)?;
        }
        for secret in &agent.secrets {
            network::add_secret(&mut network, secret.clone())?;
        }
        for (name, value) in &agent.env {
            env.entry(name.clone()).or_insert_with(|| value.clone());
        }
        let mut secret_digests = BTreeMap::new();
        for secret in network
            .secrets
            .iter()
            .filter(|secret| secret.command.is_none() && purpose != Purpose::Prepare)
        {
            secret_digests.insert(
                secret.name.clone(),
                cofferdam_store::digest(secret_from_variable(secret)?, 64),
            );
        }
        let hide = config.worktree.hiding(&options.hiding)?;
        Ok(Self {
            options,
            workspace,
            name,
            kept,
            hide,
            profile,
            agent,
            argv,
            env,
            network,
            secret_digests,
        })
    }
}

/// A key of any agent that is only on a list of variables becomes a secret, and so stays on the
/// host.
fn variables(
    user: &User<'_>,
    options: &RunOptions,
    profile: Option<&Profile>,
    network: &mut Network,
) -> Result<Environment, Failure> {
    let listed = options.variables.all_listed()?;
    if listed.is_empty() || network.is_direct() {
        return Ok(options.variables.environment_with(listed));
    }
    let (agents, mut by_value) = (Profile::all(&user.folders.config)?, Vec::new());
    for variable in listed {
        let name = variable.name();
        let is_set = std::env::var(name).is_ok_and(|value| !value.trim().is_empty());
        let is_named = options
            .variables
            .named
            .iter()
            .any(|named| named.name() == name);
        match agents.iter().find_map(|agent| agent.secret(name)) {
            // The agent's set-up chooses among its own keys.
            _ if profile.is_some_and(|profile| profile.secret(name).is_some()) => {}
            Some(secret) if is_set && !is_named => network::add_secret(network, secret?)?,
            Some(_) => {}
            None => by_value.push(variable),
        }
    }
    Ok(options.variables.environment_with(by_value))
}

pub(crate) fn repository_of(workspace: &Workspace) -> Result<&Repository, GitError> {
    workspace
        .repository
        .as_ref()
        .ok_or_else(|| GitError::NoRepository {
            path: workspace.cwd.clone(),
        })
}

/// The workspace of another worktree. It starts in the same folder, if it has that.
pub(crate) fn beside(here: &Workspace, repository: Repository) -> Workspace {
    let root = repository.worktree().to_owned();
    let same_place = here
        .cwd
        .strip_prefix(&here.root)
        .ok()
        .and_then(|below| root.join(below).canonicalize().ok());
    let cwd = same_place
        .filter(|cwd| cwd.starts_with(&root) && cwd.is_dir())
        .unwrap_or_else(|| root.clone());
    Workspace {
        cwd,
        root,
        repository: Some(repository),
    }
}
