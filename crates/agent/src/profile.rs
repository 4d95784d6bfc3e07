//! An agent's profile, as its file has it.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::{Component, Path, PathBuf};

use cofferdam_broker::{BrokerError, Rule, Secret};
use cofferdam_store::{files, text};
use include_dir::{Dir, include_dir};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::document;
use crate::error::ProfileError;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../agents");

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// Its file's name, without `.toml`.
    #[serde(skip)]
    pub name: String,
    pub program: String,
    /// The flags that turn its prompts off. They go before the user's arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// The Feature that installs it, written as for `--feature`.
    pub feature: String,
    /// The option of that Feature which `--agent-version` sets.
    #[serde(default = "usual_version_option")]
    pub version_option: String,
    /// Its API hosts. One that takes a key is allowed only if that key is given.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// Whether `files` sets up hooks that report its state.
    #[serde(default)]
    pub reports_state: bool,
    /// The arguments that continue its last conversation.
    #[serde(default)]
    pub resume: Vec<String>,
    /// Those of its options that `resume` repeats. Each takes one value.
    #[serde(default)]
    pub lasting: Vec<String>,
    /// What is typed for a pasted image, whose place is `${path}`.
    pub paste: Option<String>,
    #[serde(default)]
    pub(crate) env: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) keys: Vec<Key>,
    /// Variables that, once passed in, give it a model without any of `keys`.
    #[serde(default)]
    pub(crate) keyless: Vec<String>,
    /// The user's files and folders that are copied in as they are.
    #[serde(default)]
    pub(crate) copy: Vec<HomePath>,
    /// The same for folders of plugins, which can hold their own tokens.
    #[serde(default)]
    pub(crate) plugins: Vec<HomePath>,
    /// Those of `copy` whose `@PATH` brings another file in.
    #[serde(default)]
    pub(crate) imports: Vec<HomePath>,
    #[serde(default)]
    pub(crate) files: Vec<File>,
    pub(crate) mcp: Option<Mcp>,
    pub(crate) login: Option<Login>,
}

/// A variable of the host's that the broker puts in requests to one API.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Key {
    pub(crate) variable: String,
    pub(crate) host: String,
    pub(crate) header: String,
}

impl Key {
    pub(crate) fn secret(&self) -> Result<Secret, BrokerError> {
        Secret::new(&self.variable, &[&self.host], Some(&self.header))
    }
}

/// A file in the sandbox's home: either `text`, or settings that `keep` and `set` are merged into.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct File {
    pub(crate) path: HomePath,
    pub(crate) when: Option<When>,
    pub(crate) text: Option<String>,
    /// The user's file, if it has another path.
    pub(crate) from: Option<HomePath>,
    /// It is written only if the user's file has this setting.
    pub(crate) needs: Option<String>,
    /// Whether the user's file can hold deny rules, so that a run must not go on without it.
    #[serde(default)]
    pub(crate) denies: bool,
    /// The settings to take from the user's file. All others stay on the host.
    #[serde(default)]
    pub(crate) keep: Vec<String>,
    /// Further ones, which hold shell commands.
    #[serde(default)]
    pub(crate) commands: Vec<String>,
    /// The setting with which the user switches those off.
    pub(crate) commands_off: Option<String>,
    /// Further ones, which hold paths.
    #[serde(default)]
    pub(crate) paths: Vec<String>,
    /// Settings that stay on the host, each with the way to have its effect inside.
    #[serde(default)]
    pub(crate) left: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) set: Map<String, Value>,
}

/// How it describes MCP servers.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mcp {
    /// The user's. Inside, the servers go in the first.
    pub(crate) files: Vec<HomePath>,
    /// The keys that lead to each table of servers. A later one wins, and the first is written.
    pub(crate) tables: Vec<Vec<String>>,
    /// A server's members: its variables, and its headers.
    pub(crate) env: String,
    pub(crate) headers: String,
    /// Those that name variables: to pass on, for a bearer token, and for each of some headers.
    pub(crate) passed_variables: Option<String>,
    pub(crate) token_variable: Option<String>,
    pub(crate) header_variables: Option<String>,
    /// Merged into each server that is a program.
    #[serde(default)]
    pub(crate) stdio: Map<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum When {
    Key,
    Keyless,
    Login,
}

/// The agent's own login, which the broker keeps on the host.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Login {
    pub(crate) args: Vec<String>,
    /// What a login leaves in that folder.
    pub(crate) file: HomePath,
    /// Where the agent looks for that file, unless `env` tells it.
    pub(crate) link: Option<HomePath>,
    /// The login's command does not get the stored login.
    #[serde(default)]
    pub(crate) fresh: bool,
    /// Where the browser calls the login's command back.
    #[serde(default)]
    pub(crate) ports: Vec<NonZeroU16>,
    #[serde(default)]
    pub(crate) env: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) hosts: Vec<String>,
    /// Hosts that get only the tokens in this member of the file.
    #[serde(default)]
    pub(crate) providers: BTreeMap<String, Vec<Rule>>,
}

/// A relative path that stays below the folder that it is joined to.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "PathBuf")]
pub(crate) struct HomePath(pub(crate) PathBuf);

impl TryFrom<PathBuf> for HomePath {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        let plain = path
            .components()
            .all(|part| matches!(part, Component::Normal(name) if name != "~"));
        (plain && path.file_name().is_some())
            .then_some(Self(path))
            .ok_or("write a path relative to the home, without `~`, `./` or `..`")
    }
}

fn usual_version_option() -> String {
    "version".into()
}

impl Profile {
    /// The user's `agents/NAME.toml` in `config_folder`, or else the built-in profile.
    pub fn load(name: &str, config_folder: &Path) -> Result<Self, ProfileError> {
        let folder = config_folder.join("agents");
        let known = names(&folder);
        if !known.iter().any(|known| known == name) {
            return Err(ProfileError::Unknown {
                name: name.to_owned(),
                known,
                folder,
            });
        }
        let file = format!("{name}.toml");
        let path = folder.join(&file);
        let text = match BUILT_IN
            .get_file(&file)
            .and_then(|file| file.contents_utf8())
        {
            Some(text) if path.symlink_metadata().is_err() => text.to_owned(),
            _ => text::read(&path).map_err(ProfileError::Unreadable)?,
        };
        let profile = Self::parse(&text).map_err(|why| ProfileError::Invalid { path, why })?;
        Ok(Self {
            name: name.to_owned(),
            feature: anchor(&profile.feature, &folder),
            ..profile
        })
    }

    /// The user's profiles and the built-in ones.
    pub fn all(config_folder: &Path) -> Result<Vec<Self>, ProfileError> {
        names(&config_folder.join("agents"))
            .iter()
            .map(|name| Self::load(name, config_folder))
            .collect()
    }

    /// How the broker would send this variable, if it is one of the agent's keys.
    pub fn secret(&self, variable: &str) -> Option<Result<Secret, BrokerError>> {
        self.keys
            .iter()
            .find(|key| key.variable == variable)
            .map(Key::secret)
    }

    /// The command that runs its own login.
    pub fn login_command(&self) -> Result<Vec<String>, ProfileError> {
        Ok([&self.program]
            .into_iter()
            .chain(&self.own_login()?.args)
            .cloned()
            .collect())
    }

    pub fn login_ports(&self) -> impl Iterator<Item = u16> {
        let ports = self.login.iter().flat_map(|login| &login.ports);
        ports.map(|port| port.get())
    }

    pub(crate) fn own_login(&self) -> Result<&Login, ProfileError> {
        self.login.as_ref().ok_or_else(|| ProfileError::NoLogin {
            agent: self.name.clone(),
        })
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let profile: Self =
            toml::from_str(text).map_err(|error| error.to_string().trim_end().to_owned())?;
        for File {
            path: HomePath(path),
            text,
            keep,
            set,
            ..
        } in &profile.files
        {
            let why = match text {
                Some(_) if !keep.is_empty() || !set.is_empty() => {
                    "has `text`, so it takes no `keep` or `set`"
                }
                None if document::Format::of(path).is_none() => {
                    "is no .json, .jsonc or .toml file, so it needs `text`"
                }
                _ => continue,
            };
            return Err(format!("{} {why}", path.display()));
        }
        if let Some(Mcp { files, tables, .. }) = &profile.mcp {
            let is_unknown = |HomePath(path): &HomePath| document::Format::of(path).is_none();
            if files.is_empty() || tables.is_empty() || files.iter().any(is_unknown) {
                return Err("`mcp` needs `tables`, and `files` of JSON or TOML".into());
            }
        }
        match &profile.login {
            Some(login) if login.fresh && login.link.is_none() => {
                Err("a `fresh` login needs `link`, which says where it is left".into())
            }
            _ => Ok(profile),
        }
    }
}

/// A Feature's folder is relative to the profile, and never to a workspace, which a sandbox can
/// write.
fn anchor(feature: &str, folder: &Path) -> String {
    let (reference, options) = feature.split_at(feature.find(',').unwrap_or(feature.len()));
    if !reference.starts_with('.') {
        return feature.to_owned();
    }
    format!(
        "\"{}\"{options}",
        folder
            .join(reference)
            .to_string_lossy()
            .replace('"', "\"\"")
    )
}

fn names(folder: &Path) -> Vec<String> {
    let own = files::children(folder);
    let paths = BUILT_IN
        .files()
        .map(|file| file.path().to_owned())
        .chain(own);
    let names = paths.filter_map(|path| {
        Some(
            path.file_name()?
                .to_str()?
                .strip_suffix(".toml")?
                .to_owned(),
        )
    });
    names
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEAST: &str = "program = 'mine'\nfeature = './mine,a=b'\n";

    fn load_own(name: &str, text: &str) -> Result<Profile, String> {
        let config = tempfile::tempdir().unwrap();
        fs_err::create_dir(config.path().join("agents")).unwrap();
        fs_err::write(config.path().join(format!("agents/{name}.toml")), text).unwrap();
        Profile::load(name, config.path()).map_err(|error| error.to_string())
    }

    #[test]
    fn every_built_in_profile_loads() {
        let nowhere = Path::new("/nonexistent");
        assert_eq!(names(nowhere), ["claude", "codex", "gemini", "opencode"]);
        for name in names(nowhere) {
            let profile = Profile::load(&name, nowhere).unwrap();
            assert_eq!(profile.login_command().unwrap()[0], name);
            assert!(
                profile
                    .keys
                    .iter()
                    .all(|key| profile.hosts.contains(&key.host))
            );
        }
    }

    #[test]
    fn a_users_profile_adds_or_replaces_an_agent() {
        let saved_on_windows = format!("\u{feff}{}", LEAST.replace('\n', "\r\n"));
        for name in ["mine", "claude"] {
            let profile = load_own(name, &saved_on_windows).unwrap();
            assert_eq!(profile.program, "mine");
            assert!(
                profile.feature.starts_with("\"/")
                    && profile.feature.ends_with("/agents/./mine\",a=b")
            );
        }
    }

    #[test]
    fn a_faulty_profile_is_named_with_the_cause() {
        for (more, cause) in [
            (
                "login = { args = [], file = 'f', fresh = true }",
                "needs `link`",
            ),
            ("host = []", "unknown field `host`"),
            ("copy = ['../x']", "relative to the home"),
            ("copy = ['~/x']", "relative to the home"),
            ("copy = ['']", "relative to the home"),
            (
                "files = [{ path = '/etc/x', text = '' }]",
                "relative to the home",
            ),
            (
                "files = [{ path = 'x.yaml', set = { a = 1 } }]",
                "needs `text`",
            ),
            (
                "files = [{ path = 'x.json', text = '', keep = ['a'] }]",
                "takes no `keep`",
            ),
        ] {
            let message = load_own("mine", &format!("{LEAST}{more}")).unwrap_err();
            assert!(
                message.contains("mine.toml") && message.contains(cause),
                "{message}"
            );
        }
    }
}
