//! Applies a profile to one launch: its variables, keys or login, and the files of its home.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cofferdam_broker::{Login, Secret};
use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_spec::{Mount, Role};
use cofferdam_store::Folders;
use cofferdam_wire::Environment;

use crate::access::{self, Access};
use crate::commands::Need;
use crate::copied::{Copier, Search};
use crate::document::Format;
use crate::error::ProfileError;
use crate::home::{Content, HomeFile};
use crate::imports;
use crate::login::StoredLogin;
use crate::mcp::Chooser;
use crate::profile::{HomePath, Key, Profile, When};
use crate::rendering::{Values, expand, render};

/// Where a login is mounted. Profiles name this path too.
pub const LOGIN_FOLDER: &str = "/.cofferdam/login";
/// Claude Code knows an approved key by this many of its last characters.
const KEY_END: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// The plan is only shown, so a missing key is a notice.
    Preview,
    /// The image is made for a run that comes later, with variables of its own.
    Prepare,
    /// The agent's own login, which needs no key.
    LogIn,
}

/// What the user has asked for.
pub struct Asked<'a> {
    pub env: &'a Environment,
    pub secrets: &'a [Secret],
    /// Each as `--mcp` has it.
    pub servers: &'a [String],
    pub repositories: &'a [PathBuf],
    /// The host's paths that are mounted, each with its place inside.
    pub shown: &'a [(PathBuf, PathBuf)],
    pub dotfiles: &'a [HomeFile],
    pub briefing: String,
}

/// What a profile adds to a launch.
#[derive(Default)]
pub struct AgentSetup {
    /// The user's own variables win over these.
    pub env: Environment,
    pub secrets: Vec<Secret>,
    /// Of the secrets that were found in the user's settings.
    pub values: BTreeMap<String, String>,
    /// Those that it needs beside its secrets'.
    pub hosts: Vec<String>,
    /// The stored login, for the broker to use.
    pub login: Option<Login>,
    /// The stored login itself, for the one command that makes it.
    pub mount: Option<Mount>,
    pub files: Vec<HomeFile>,
    pub needs: Vec<Need>,
    /// What of the user's set-up does not come in, and the way to bring it.
    pub left_out: Vec<String>,
    pub notices: Vec<String>,
    briefing: String,
}

impl AgentSetup {
    /// It reads the user's files, and changes nothing.
    pub fn new(
        profile: &Profile,
        purpose: Purpose,
        folders: &Folders,
        workspace: &Workspace,
        asked: &Asked<'_>,
    ) -> Result<Self, Failure> {
        let Asked { env, secrets, .. } = *asked;
        let (mut setup, stored) = (Self::default(), StoredLogin::of(profile, folders));
        let access = match choose(profile, &stored, env, secrets).map_err(Failure::from) {
            _ if purpose == Purpose::LogIn => Access::Login,
            Err(Failure { message, hint, .. }) if purpose == Purpose::Preview => {
                setup
                    .notices
                    .push(format!("{message}, so this would not start; {hint}"));
                Access::Given(None)
            }
            Err(_) if purpose == Purpose::Prepare => Access::Given(None),
            access => access?,
        };
        let mut preset = profile.env.clone();
        setup.hosts.clone_from(&profile.hosts);
        let (when, key) = match access {
            Access::Login => {
                let login = profile.own_login()?;
                setup.hosts.extend(login.hosts.clone());
                preset.extend(login.env.clone());
                let content = Content::Link(Path::new(LOGIN_FOLDER).join(&login.file.0));
                let gets_it = !(login.fresh && purpose == Purpose::LogIn);
                let link = login.link.clone().filter(|_| gets_it);
                setup
                    .files
                    .extend(link.map(|HomePath(path)| HomeFile { path, content }));
                if purpose == Purpose::LogIn {
                    setup.mount =
                        gets_it.then(|| Mount::writable(Role::Login, stored.folder, LOGIN_FOLDER));
                } else {
                    let hosts = setup.hosts.iter().map(|host| host.parse());
                    let headers = profile.keys.iter().map(|key| key.header.to_lowercase());
                    let headers = BTreeSet::from_iter(headers.chain(["authorization".into()]));
                    setup.login = Some(Login {
                        folder: stored.folder,
                        file: login.file.0.clone(),
                        hosts: hosts.collect::<Result<_, _>>()?,
                        providers: login.providers.clone(),
                        headers: headers.into_iter().collect(),
                    });
                }
                (Some(When::Login), None)
            }
            Access::Keyless => (Some(When::Keyless), None),
            Access::Given(key) => (key.map(|_| When::Key), key),
            Access::Brokered(keys) => {
                setup.secrets = keys
                    .iter()
                    .map(|key| key.secret())
                    .collect::<Result<_, _>>()?;
                (Some(When::Key), keys.first().copied())
            }
        };
        // The API of a key that is not inside would take a stranger's. A secret allows its own host.
        if key.is_some() {
            let takes_no_key_inside = |host: &String| {
                let mut keys = profile
                    .keys
                    .iter()
                    .filter(|key| key.host == *host)
                    .peekable();
                keys.peek().is_some() && keys.all(|key| !env.contains_key(&key.variable))
            };
            setup.hosts.retain(|host| !takes_no_key_inside(host));
        }
        setup.env = preset
            .into_iter()
            .map(|(name, value)| (name, value.into()))
            .collect();
        let mut values = places(workspace);
        setup.briefing.clone_from(&asked.briefing);
        values.push(("briefing", asked.briefing.clone()));
        if let Some(key) = key {
            values.extend(key_values(key, env, &[secrets, &setup.secrets].concat()));
        }

        setup.bring(profile, when, &values, asked, &folders.home)?;
        Ok(setup)
    }

    /// For what is known only once the project has been read.
    pub fn add_to_briefing(&mut self, more: &str) {
        for file in &mut self.files {
            if let crate::home::Content::Bytes { bytes, .. } = &mut file.content
                && let Some(at) = str::from_utf8(bytes)
                    .ok()
                    .and_then(|it| it.rfind(&self.briefing))
            {
                let end = at + self.briefing.len();
                bytes.splice(end..end, more.bytes());
            }
        }
    }

    /// The user's own set-up, and the profile's files on top.
    fn bring(
        &mut self,
        profile: &Profile,
        when: Option<When>,
        values: &Values,
        asked: &Asked<'_>,
        home: &Path,
    ) -> Result<(), ProfileError> {
        let mut copier = Copier::new(home, asked.shown);
        copier.files.extend_from_slice(asked.dotfiles);
        for (paths, search) in [
            (&profile.copy, Search::None),
            (&profile.plugins, Search::Settings),
        ] {
            for HomePath(path) in paths {
                copier.copy(path, search);
            }
        }
        for HomePath(top) in &profile.imports {
            let below = copier.files.iter().filter(|it| it.path.starts_with(top));
            for path in Vec::from_iter(below.map(|it| it.path.clone())) {
                imports::follow(&mut copier, top.parent().unwrap_or(top), &path, 0);
            }
        }
        let repositories = Vec::from_iter(
            asked
                .repositories
                .iter()
                .map(|it| it.to_string_lossy().into()),
        );
        for file in profile
            .files
            .iter()
            .filter(|file| file.when.is_none() || file.when == when)
        {
            let file = render(file, values, &repositories, &mut copier, &mut self.needs)?;
            copier.files.extend(file);
        }
        if let Some(form) = &profile.mcp {
            let tables = form
                .tables
                .iter()
                .map(|keys| keys.iter().map(|key| expand(key, values)).collect());
            let mut chooser = Chooser {
                agent: &profile.name,
                form,
                copier: &mut copier,
                is_passed: &|name| asked.env.contains_key(name),
                secrets: asked.secrets,
            };
            let servers = chooser.choose(&Vec::from_iter(tables), asked.servers)?;
            let place = form
                .files
                .first()
                .and_then(|HomePath(path)| Some((path.clone(), Format::of(path)?)));
            copier.files.extend(place.map(|(path, format)| HomeFile {
                path,
                content: Content::Settings(format, servers.settings),
            }));
            self.hosts.extend(servers.hosts);
            self.secrets.extend(servers.secrets);
            self.needs.extend(servers.needs);
            self.values = servers.values;
        } else if let Some(name) = asked.servers.first() {
            let (why, remedy) = ("the agent's profile has no [mcp] table", "add one");
            return Err(ProfileError::Server {
                name: name.clone(),
                why: why.into(),
                remedy: remedy.into(),
            });
        }
        self.files.extend(copier.files.drain(..).filter(|it| {
            asked.dotfiles.iter().all(|own| own.path != it.path)
                || matches!(it.content, Content::Settings(..))
        }));
        self.left_out = copier.notices;
        Ok(())
    }
}

fn choose<'a>(
    profile: &'a Profile,
    login: &StoredLogin<'_>,
    env: &Environment,
    secrets: &[Secret],
) -> Result<Access<'a>, ProfileError> {
    let filled = |value: &std::ffi::OsString| !value.as_encoded_bytes().trim_ascii().is_empty();
    let given =
        |name: &str| env.get(name).is_some_and(filled) || secrets.iter().any(|it| it.name == name);
    let exported = |name: &str| std::env::var_os(name).as_ref().is_some_and(filled);
    access::choose(profile, given, exported, login.exists())
}

fn places(workspace: &Workspace) -> Values {
    // Agents record their trust of a linked worktree under the main checkout's path.
    let common = workspace
        .repository
        .as_ref()
        .map(|repository| repository.common_dir());
    let checkout = common.and_then(Path::parent).unwrap_or(&workspace.root);
    vec![
        ("workspace", workspace.root.display().to_string()),
        ("checkout", checkout.display().to_string()),
    ]
}

/// The key as the sandbox sees it, which for a brokered one is the placeholder.
fn key_values(key: &Key, env: &Environment, secrets: &[Secret]) -> Values {
    let passed = env
        .get(&key.variable)
        .map(|value| value.to_string_lossy().into_owned());
    let inside = passed
        .or_else(|| {
            secrets
                .iter()
                .find(|it| it.name == key.variable)
                .map(Secret::placeholder)
        })
        .unwrap_or_default();
    let end = inside
        .chars()
        .skip(inside.chars().count().saturating_sub(KEY_END))
        .collect();
    vec![("key", inside), ("key_end", end)]
}
