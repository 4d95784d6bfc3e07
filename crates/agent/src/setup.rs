//! Applies a profile to one launch: its variables, keys or login, and the files of its home.

use std::collections::BTreeSet;
use std::path::Path;

use cofferdam_broker::{Login, Secret};
use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_spec::{Mount, Role};
use cofferdam_store::Folders;
use cofferdam_wire::Environment;

use crate::access::{self, Access};
use crate::copied::Copier;
use crate::document::{self, Format};
use crate::error::ProfileError;
use crate::home::{Content, HomeFile};
use crate::login::StoredLogin;
use crate::profile::{File, HomePath, Key, Profile, When};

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

/// What a profile adds to a launch.
#[derive(Debug, Default)]
pub struct AgentSetup {
    /// The user's own variables win over these.
    pub env: Environment,
    pub secrets: Vec<Secret>,
    /// Those that it needs beside its secrets'.
    pub hosts: Vec<String>,
    /// The stored login, for the broker to use.
    pub login: Option<Login>,
    /// The stored login itself, for the one command that makes it.
    pub mount: Option<Mount>,
    pub files: Vec<HomeFile>,
    /// What had to be left out.
    pub notices: Vec<String>,
}

impl AgentSetup {
    /// `env` and `secrets` are what the user asked for. It reads the user's files, and changes
    /// nothing.
    pub fn new(
        profile: &Profile,
        purpose: Purpose,
        folders: &Folders,
        workspace: &Workspace,
        env: &Environment,
        secrets: &[Secret],
        briefing: String,
    ) -> Result<Self, Failure> {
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
        values.push(("briefing", briefing));
        if let Some(key) = key {
            values.extend(key_values(key, env, &[secrets, &setup.secrets].concat()));
        }

        let mut copier = Copier::new(&folders.home);
        for HomePath(path) in &profile.copy {
            copier.copy(path);
        }
        for file in profile
            .files
            .iter()
            .filter(|file| file.when.is_none() || file.when == when)
        {
            let file = render(file, &values, &mut copier);
            copier.files.push(file);
        }
        setup.files.append(&mut copier.files);
        setup.notices.append(&mut copier.notices);
        Ok(setup)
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

type Values = Vec<(&'static str, String)>;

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

/// One pass, so that a value which looks like `${name}` stays as it is.
fn expand(text: &str, values: &Values) -> String {
    let mut parts = text.split("${");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let known = values
            .iter()
            .find_map(|(name, value)| Some((value, part.strip_prefix(name)?.strip_prefix('}')?)));
        expanded.extend(known.map_or(["${", part], |(value, rest)| [value, rest]));
    }
    expanded
}

fn render(file: &File, values: &Values, copier: &mut Copier<'_>) -> HomeFile {
    let HomePath(path) = &file.path;
    let content = match (&file.text, Format::of(path)) {
        (None, Some(format)) => {
            let mut settings = copier.settings(path, format, &file.keep);
            document::merge(
                &mut settings,
                &document::map_text(&file.set, &|text| expand(text, values)),
            );
            Content::Settings(format, settings)
        }
        (text, _) => {
            let mut bytes = copier.take(path);
            if !bytes.is_empty() {
                bytes.extend(b"\n\n");
            }
            bytes.extend(expand(text.as_deref().unwrap_or_default(), values).bytes());
            Content::Bytes {
                bytes,
                executable: false,
            }
        }
    };
    HomeFile {
        path: path.clone(),
        content,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_expanded_and_only_once() {
        let values = vec![
            ("workspace", "/a/${key}".to_owned()),
            ("key", "k".to_owned()),
            ("key_end", "e".to_owned()),
        ];
        assert_eq!(
            expand("${workspace} ${key}${key_end} ${HOME} $key ${", &values),
            "/a/${key} ke ${HOME} $key ${"
        );
    }
}
