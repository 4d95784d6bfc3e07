//! The options, `config.toml`, the agent's profile and this process's variables, resolved once.
//! It reads the host, and changes nothing.

pub(crate) mod network;
mod remote;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cofferdam_agent::{AgentSetup, Asked, HomeFile, Profile, Purpose};
use cofferdam_diagnostic::Failure;
use cofferdam_git::{GitError, Hiding, Repository, Workspace};
use cofferdam_spec::Name;
use cofferdam_store::files::{real, tidy};
use cofferdam_supervisor::{Kept, Network, SecretValues};
use cofferdam_wire::Environment;

use crate::briefing::briefing;
use crate::error::LaunchError;
use crate::mounts::read_mount;
use crate::options::{Command, RunOptions};
use crate::registries::Registries;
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
    pub(crate) secret_values: SecretValues,
    /// Those of `--repo`.
    pub(crate) others: Vec<Workspace>,
    /// The user's own files for the home, whichever agent runs.
    pub(crate) dotfiles: Vec<HomeFile>,
    pub(crate) left_out: Vec<String>,
}

impl Settings {
    /// `here` is the workspace around the options' folder.
    pub(crate) fn resolve(
        user: &User<'_>,
        mut options: RunOptions,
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
            Some(branch) => beside(here, {
                let repository = repository_of(here)?;
                let folder = config.worktree.folder_for(folders, repository, branch)?;
                repository.worktree_for(branch, &folder)?
            }),
            None => here.clone(),
        };
        let (name, kept) = match (options.name.clone(), options.remove) {
            (Some(name), true) => (name, Kept::Home),
            (None, true) => (workspace.name().throwaway(), Kept::Nothing),
            (name, false) => (name.unwrap_or_else(|| workspace.name()), Kept::All),
        };
        let argv = argv(&options.command, profile.as_ref());
        move_paths(&mut options, &workspace, here);
        let others = others(&options.repositories, here)?;
        let mut remote_urls = here.remote_urls()?;
        for other in &others {
            remote_urls.extend(other.remote_urls()?);
        }

        let mut network = network::resolve(
            &options.network,
            &config.network,
            &remote_urls,
            &folders.home,
        )?;
        network.saved.clone_from(&config.saved);
        network::add_denials(&mut network, &options.network, &config.network);
        let mut env = variables(user, &options, profile.as_ref(), &mut network)?;
        let (mut dotfiles, mut left_out) =
            cofferdam_agent::dotfiles(&folders.home, &options.own.dotfiles)?;
        let repositories = Vec::from_iter(others.iter().map(|it| it.root.clone()));
        let mounts = options
            .mounts
            .iter()
            .filter_map(|text| read_mount(text, &folders.home).ok());
        let roots = repositories.iter().chain([&workspace.root]);
        let shown = mounts.filter_map(|it| Some((it.bind()?.0.to_owned(), it.target.clone())));
        let shown = shown.chain(roots.map(|it| (it.clone(), it.clone())));
        let asked = Asked {
            env: &env,
            secrets: &network.secrets,
            servers: &options.own.servers,
            repositories: &repositories,
            shown: &Vec::from_iter(shown),
            dotfiles: &dotfiles,
            briefing: briefing(&name, &options, &repositories, !network.is_direct()),
        };
        let mut agent = match &profile {
            Some(profile) => AgentSetup::new(profile, purpose, folders, &workspace, &asked)?,
            None => AgentSetup::default(),
        };
        left_out.append(&mut agent.left_out);
        let variable = |name: &str| std::env::var(name).ok().filter(|it| !it.is_empty());
        let mut registries = Registries::of(&options.own.registries, &folders.home, &variable)?;
        dotfiles.append(&mut registries.files);
        left_out.append(&mut registries.left_out);
        registries.values.append(&mut agent.values);
        network::add_sources(&mut network, registries.sources)?;
        network::allow(&mut network, &agent.hosts)?;
        if let Some(login) = agent.login.clone() {
            network::add_login(&mut network, login)?;
        }
        for secret in agent.secrets.iter().chain(&registries.secrets) {
            network::add_secret(&mut network, secret.clone())?;
        }
        for (name, value) in agent.env.iter().chain(&registries.env) {
            env.entry(name.clone()).or_insert_with(|| value.clone());
        }
        let secret_values = match purpose {
            Purpose::Prepare => SecretValues::default(),
            _ => network::values(&network, registries.values)?,
        };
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
            secret_values,
            others,
            dotfiles,
            left_out,
        })
    }
}

/// Options name paths from `here`, and the run may be in another worktree.
fn move_paths(options: &mut RunOptions, workspace: &Workspace, here: &Workspace) {
    for path in &mut options.private {
        if let Ok(below) = path.strip_prefix(&here.root) {
            *path = workspace.root.join(below);
        }
    }
    for file in &mut options.build.compose {
        *file = in_worktree(file, workspace, here);
    }
}

/// The same file of the worktree that the run is in. A stored path names the checkout in which it
/// was saved.
fn in_worktree(file: &Path, workspace: &Workspace, here: &Workspace) -> PathBuf {
    let path = tidy(&std::path::absolute(file).unwrap_or_default());
    let tops = [&workspace.root, &here.root, here.project()];
    // A link within the worktree is judged when the file is read.
    let below = path
        .ancestors()
        .find(|it| tops.contains(&real(it).as_path()));
    let below = below
        .and_then(|top| path.strip_prefix(top).ok())
        .filter(|_| !path.starts_with(&workspace.root));
    below.map_or(path.clone(), |below| workspace.root.join(below))
}

fn argv(command: &Command, profile: Option<&Profile>) -> Vec<OsString> {
    match (command, profile) {
        (Command::Agent(args), Some(agent)) => {
            let preset = [&agent.program]
                .into_iter()
                .chain(&agent.args)
                .map(OsString::from);
            preset.chain(args.iter().cloned()).collect()
        }
        (Command::Agent(argv) | Command::Program(argv), _) => argv.clone(),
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

/// Stored ones may name the repository that the run is in.
fn others(paths: &[PathBuf], here: &Workspace) -> Result<Vec<Workspace>, Failure> {
    let mut others: Vec<Workspace> = Vec::new();
    for path in paths {
        let other = Workspace::around(path)?;
        if other.repository.is_none() {
            let (path, why) = (path.clone(), "it is in no git repository".into());
            return Err(LaunchError::BadRepository { path, why }.into());
        }
        if others.iter().chain([here]).all(|it| it.root != other.root) {
            others.push(other);
        }
    }
    others.sort_by(|one, other| one.root.cmp(&other.root));
    Ok(others)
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
