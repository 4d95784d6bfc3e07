//! The user's `config.toml`.

mod defaults;
mod origins;
mod saving;
mod stored;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use cofferdam_broker::{Access, BrokerError, Mode, Permit, Rule, Secret};
use cofferdam_git::{GitError, Hiding, Repository};
use cofferdam_store::{Folders, StoreError, files, text};
use cofferdam_supervisor::Publish;
use cofferdam_wire::Transport;
use serde::Deserialize;

pub use self::origins::{Setting, settings};
pub use self::saving::{save_options, save_rules};
use self::stored::RunTable;

const FILE: &str = "config.toml";

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "cofferdam's config.toml")]
pub struct Config {
    /// Defaults for the options of `run`, by their long names.
    run: RunTable,
    pub(crate) network: NetworkSettings,
    /// A shell command that is run when a detached agent needs input or finishes.
    pub(crate) notify: Option<String>,
    /// What carries the channel to the container.
    #[schemars(
        schema_with = "transport_schema",
        skip_serializing_if = "Option::is_none"
    )]
    pub(crate) transport: Option<Transport>,
    pub(crate) worktree: WorktreeSettings,
    /// The same for one repository and its worktrees, by the path of its main checkout.
    projects: BTreeMap<Anchored, Config>,
    /// The project's rules. They can be saved while its sandbox runs, so they are kept apart.
    #[serde(skip)]
    pub(crate) saved: Vec<Permit>,
}

impl Config {
    pub(crate) fn load(folder: &Path) -> Result<Self, StoreError> {
        Self::parse(&read(folder)?, folder)
    }

    fn parse(text: &str, folder: &Path) -> Result<Self, StoreError> {
        let config: Self =
            toml::from_str(text).map_err(|error| bad(folder, error.to_string().trim_end()))?;
        if config.projects.values().any(|it| !it.projects.is_empty()) {
            return Err(bad(folder, "a project's table cannot hold `projects`"));
        }
        Ok(config)
    }

    pub(crate) fn engine(&self) -> Option<&str> {
        self.run.0.get(stored::ENGINE)?.first().map(String::as_str)
    }

    fn tables_of(&self, project: &Path, folders: &Folders) -> impl Iterator<Item = &Self> {
        let own = self
            .projects
            .iter()
            .filter(|(path, _)| path.is(project, folders));
        own.map(|(_, tables)| tables)
    }

    /// With the project's settings on top. Lists add up.
    pub(crate) fn within(&self, project: &Path, folders: &Folders) -> Self {
        let mut all = self.clone();
        for own in self.tables_of(project, folders).cloned() {
            let Self {
                run,
                network,
                notify,
                transport,
                worktree,
                ..
            } = own;
            all.run
                .0
                .extend(run.0.into_iter().filter(|(name, _)| name == stored::ENGINE));
            (all.notify, all.transport) = (notify.or(all.notify), transport.or(all.transport));
            all.saved.extend(Permit::each(network.allow, Access::Full));
            all.saved
                .extend(Permit::each(network.allow_read, Access::Read));
            all.network.mode = network.mode.or(all.network.mode);
            all.network.deny.extend(network.deny);
            all.network.publish.extend(network.publish);
            all.network.secrets.extend(network.secrets);
            all.worktree.folder = worktree.folder.or(all.worktree.folder);
            all.worktree.copy.extend(worktree.copy);
            all.worktree.hide.extend(worktree.hide);
            all.worktree.show.extend(worktree.show);
            all.worktree.shared_caches.extend(worktree.shared_caches);
        }
        all
    }
}

fn read(folder: &Path) -> Result<String, StoreError> {
    let path = folder.join(FILE);
    // A dangling link is an error, not an absent file: its rules would silently lapse.
    if path.symlink_metadata().is_err() {
        return Ok(String::new());
    }
    text::read(&path)
}

fn bad(folder: &Path, why: impl Into<String>) -> StoreError {
    StoreError::BadFile {
        path: folder.join(FILE),
        source: why.into().into(),
    }
}

/// Written here, so that the guest is built without schemars.
pub(crate) fn transport_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let names = [Transport::Socket, Transport::Stdio].map(Transport::name);
    schemars::json_schema!({ "enum": names })
}

/// The `[network]` table of `config.toml`.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NetworkSettings {
    pub(crate) mode: Option<Mode>,
    /// Each is `HOST[:PORT]`, where HOST may start with `*.`.
    pub(crate) allow: Vec<Rule>,
    /// The same, for reading only.
    pub(crate) allow_read: Vec<Rule>,
    /// These win over `allow`.
    pub(crate) deny: Vec<Rule>,
    /// Ports inside that appear on the host's loopback: `PORT` or `"HOSTPORT:PORT"`.
    pub(crate) publish: Vec<Publish>,
    /// By the variable that holds the placeholder inside.
    secrets: BTreeMap<String, SecretSettings>,
}

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct SecretSettings {
    /// Exact hosts, on port 443 unless one is given.
    hosts: Vec<String>,
    /// The header that gets the value, in place of `Authorization`.
    header: Option<String>,
    /// A shell command that prints the value, in place of the host's variable.
    command: Option<String>,
}

impl NetworkSettings {
    pub(crate) fn secrets(&self) -> Result<Vec<Secret>, BrokerError> {
        let secret = |(name, it): (&String, &SecretSettings)| {
            Ok(Secret {
                command: it.command.clone(),
                ..Secret::new(name, &it.hosts, it.header.as_deref())?
            })
        };
        self.secrets.iter().map(secret).collect()
    }
}

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WorktreeSettings {
    /// Where `--worktree` makes them.
    folder: Option<Anchored>,
    /// Globs of the ignored files that a new worktree gets.
    pub(crate) copy: Vec<String>,
    /// Globs that every run hides.
    hide: Vec<String>,
    /// Globs of the credential files that every run shows.
    show: Vec<String>,
    shared_caches: Vec<InHome>,
}

/// An absolute path, or one that starts with `~/`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "PathBuf")]
struct Anchored(PathBuf);

impl Anchored {
    fn is(&self, project: &Path, folders: &Folders) -> bool {
        files::real(&self.absolute(folders)) == project
    }

    fn absolute(&self, folders: &Folders) -> PathBuf {
        folders
            .home
            .join(self.0.strip_prefix("~").unwrap_or(&self.0))
    }
}

/// A folder below the sandbox's home, relative to it.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "PathBuf")]
struct InHome(PathBuf);

impl TryFrom<PathBuf> for Anchored {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        let anchored = path.is_absolute() || path.starts_with("~");
        anchored
            .then_some(Self(path))
            .ok_or("write an absolute path, or one that starts with ~/")
    }
}

impl TryFrom<PathBuf> for InHome {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        let plain = |below: &&Path| {
            below.file_name().is_some()
                && below
                    .components()
                    .all(|part| matches!(part, Component::Normal(_)))
        };
        let below = path.strip_prefix("~").ok().filter(plain);
        below
            .map(|below| Self(below.to_owned()))
            .ok_or("write a folder below the sandbox's home, such as ~/.npm")
    }
}

impl WorktreeSettings {
    /// These settings' globs, and the options'. What a new worktree gets is shown.
    pub(crate) fn hiding(&self, more: &Hiding) -> Result<Hiding, GitError> {
        let show = [&self.show[..], &self.copy, &more.show].concat();
        Hiding::new([&self.hide[..], &more.hide].concat(), show)
    }

    /// Relative to the sandbox's home. None lies in another.
    pub(crate) fn shared_caches(&self) -> Vec<&Path> {
        let mut caches: Vec<&Path> = self
            .shared_caches
            .iter()
            .map(|cache| cache.0.as_path())
            .collect();
        caches.sort();
        caches.dedup_by(|later, earlier| later.starts_with(earlier));
        caches
    }

    /// Where new worktrees are made. Many tools pass over all that is below a folder with a dot.
    fn folder(&self, folders: &Folders) -> PathBuf {
        match &self.folder {
            Some(path) => path.absolute(folders),
            None if folders.data == Folders::below(&folders.home).data => {
                folders.home.join("cofferdam-worktrees")
            }
            None => folders.data.join("worktrees"),
        }
    }

    /// The folder of the worktree at `top`. Earlier releases made theirs in the data folder.
    pub(crate) fn folder_of(&self, folders: &Folders, top: &Path) -> PathBuf {
        let stored = files::real(&folders.data.join("worktrees"));
        match top.ancestors().nth(2) == Some(&stored) {
            true => stored,
            false => self.folder(folders),
        }
    }

    /// The folder in which the branch has its worktree, or is to get one.
    pub(crate) fn folder_for(
        &self,
        folders: &Folders,
        repository: &Repository,
        branch: &str,
    ) -> Result<PathBuf, GitError> {
        let stored = folders.data.join("worktrees");
        if stored.exists() {
            let top = repository
                .worktree_for(branch, &stored)?
                .worktree()
                .to_owned();
            if top.exists() {
                return Ok(self.folder_of(folders, &top));
            }
        }
        Ok(self.folder(folders))
    }
}
