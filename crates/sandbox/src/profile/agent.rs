//! Applies a profile to one launch: its variables, keys or login, and the files of its home.

use std::path::{Path, PathBuf};

use cofferdam_broker::Secret;
use cofferdam_diagnostic::Failure;
use cofferdam_runtime::Mount;
use cofferdam_wire::Environment;

use super::access::{self, Access};
use super::copied::Copier;
use super::document::{self, Format};
use super::home::{Content, HomeFile};
use super::{File, HomePath, Key, Profile, ProfileError, When};
use crate::container::HOME;
use crate::{Folders, Network, Workspace, state};

/// Where a stored login is mounted. Profiles name this path too.
const LOGIN_FOLDER: &str = "/.cofferdam/login";
/// Claude Code knows an approved key by this many of its last characters.
const KEY_END: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// The plan is only shown, so a missing key is a notice.
    Preview,
    /// The agent's own login, which needs no key.
    LogIn,
}

/// What a profile adds to a launch, beside its variables and network rules.
#[derive(Debug, Default)]
pub(crate) struct Additions {
    pub(crate) mount: Option<Mount>,
    pub(crate) files: Vec<HomeFile>,
    pub(crate) notices: Vec<String>,
}

impl Additions {
    /// What the user mounts into the home is left as it is.
    pub(crate) fn yield_to(&mut self, mounts: &[Mount]) {
        let covered =
            |path: &Path| mounts.iter().any(|mount| Path::new(HOME).join(path).starts_with(mount.target()));
        self.files.retain(|file| !covered(&file.path));
    }
}

impl Profile {
    /// `env` and `network` come with what the user asked for, which wins.
    pub(crate) fn apply(
        &self,
        purpose: Purpose,
        folders: &Folders,
        workspace: &Workspace,
        env: &mut Environment,
        network: &mut Network,
    ) -> Result<Additions, Failure> {
        let mut additions = Additions::default();
        let access = match self.access(purpose, folders, env, network) {
            Err(missing) if purpose == Purpose::Preview => {
                additions
                    .notices
                    .push(format!("{}, so this would not start; {}", missing.message, missing.hint));
                Access::Given(None)
            }
            access => access?,
        };
        let mut values = places(workspace);
        let mut preset = self.env.clone();
        let when = match access {
            Access::Login => {
                let login = self.own_login()?;
                login.hosts.iter().try_for_each(|host| network.allow_if_brokered(host))?;
                preset.extend(login.env.clone());
                let (source, target) = (self.login_folder(folders), PathBuf::from(LOGIN_FOLDER));
                additions.files.extend(login.link.iter().map(|HomePath(path)| HomeFile {
                    path: path.clone(),
                    content: Content::Link(target.join(&login.file.0)),
                }));
                additions.mount = Some(Mount::Bind { source, target, read_only: false });
                Some(When::Login)
            }
            Access::Given(key) => {
                values.extend(key.into_iter().flat_map(|key| key_values(key, env, network)));
                key.map(|_| When::Key)
            }
            Access::Brokered(keys) => {
                for Key { variable, host, header } in &keys {
                    network.add_secret(Secret::new(variable, &[host], Some(header))?)?;
                }
                values.extend(keys.first().into_iter().flat_map(|key| key_values(key, env, network)));
                Some(When::Key)
            }
        };
        for (name, value) in preset {
            env.entry(name).or_insert(value.into());
        }

        let mut copier = Copier::new(&folders.home);
        self.copy.iter().for_each(|HomePath(path)| copier.copy(path));
        for file in self.files.iter().filter(|file| file.when.is_none() || file.when == when) {
            let file = file.prepare(&values, &mut copier);
            copier.files.push(file);
        }
        additions.files.append(&mut copier.files);
        additions.notices.append(&mut copier.notices);
        Ok(additions)
    }

    /// Whether this variable is one of its keys.
    pub(crate) fn brokers(&self, name: &str) -> bool {
        self.keys.iter().any(|key| key.variable == name)
    }

    /// Makes the folder that its login goes in.
    pub fn make_room_for_login(&self, folders: &Folders) -> Result<(), Failure> {
        state::make_private(&folders.state)?;
        Ok(state::make_private(&self.login_folder(folders))?)
    }

    /// Whether the login command, which ended with `status`, did its job.
    pub fn check_login(&self, folders: &Folders, status: u8) -> Result<(), ProfileError> {
        let stored = status == 0 && self.is_logged_in(folders);
        stored.then_some(()).ok_or_else(|| ProfileError::LoginFailed { agent: self.name.clone(), status })
    }

    /// Sandboxes write that folder, so nothing in it is opened or followed.
    fn is_logged_in(&self, folders: &Folders) -> bool {
        let file = self.login.as_ref().map(|login| self.login_folder(folders).join(&login.file.0));
        file.and_then(|file| file.symlink_metadata().ok()).is_some_and(|found| found.is_file())
    }

    /// Returns whether there was a login.
    pub fn forget_login(&self, folders: &Folders) -> Result<bool, Failure> {
        let (had, folder) = (self.is_logged_in(folders), self.login_folder(folders));
        if folder.exists() {
            fs_err::remove_dir_all(folder).map_err(crate::SandboxError::from)?;
        }
        Ok(had)
    }

    fn login_folder(&self, folders: &Folders) -> PathBuf {
        folders.state.join("logins").join(&self.name)
    }

    fn access(
        &self,
        purpose: Purpose,
        folders: &Folders,
        env: &Environment,
        network: &Network,
    ) -> Result<Access<'_>, Failure> {
        if purpose == Purpose::LogIn {
            return Ok(Access::Login);
        }
        let filled = |value: &std::ffi::OsString| !value.as_encoded_bytes().trim_ascii().is_empty();
        let given = |name: &str| env.get(name).is_some_and(filled) || network.secret(name).is_some();
        let exported = |name: &str| std::env::var_os(name).as_ref().is_some_and(filled);
        Ok(access::choose(self, given, exported, self.is_logged_in(folders))?)
    }
}

type Values = Vec<(&'static str, String)>;

fn places(workspace: &Workspace) -> Values {
    // Agents record their trust of a linked worktree under the main checkout's path.
    let common = workspace.repository.as_ref().map(|repository| repository.common_dir());
    let checkout = common.and_then(Path::parent).unwrap_or(&workspace.root);
    vec![("workspace", workspace.root.display().to_string()), ("checkout", checkout.display().to_string())]
}

/// The key as the sandbox sees it, which for a brokered one is the placeholder.
fn key_values(key: &Key, env: &Environment, network: &Network) -> Values {
    let passed = env.get(&key.variable).map(|value| value.to_string_lossy().into_owned());
    let inside =
        passed.or_else(|| network.secret(&key.variable).map(Secret::placeholder)).unwrap_or_default();
    let end = inside.chars().skip(inside.chars().count().saturating_sub(KEY_END)).collect();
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

impl File {
    fn prepare(&self, values: &Values, copier: &mut Copier<'_>) -> HomeFile {
        let HomePath(path) = &self.path;
        let content = match (&self.text, Format::of(path)) {
            (None, Some(format)) => {
                let mut settings = copier.settings(path, format, &self.keep);
                document::merge(&mut settings, &document::map_text(&self.set, &|text| expand(text, values)));
                Content::Settings(format, settings)
            }
            (text, _) => {
                let bytes = expand(text.as_deref().unwrap_or_default(), values).into_bytes();
                Content::Bytes { bytes, executable: false }
            }
        };
        HomeFile { path: path.clone(), content }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_expanded_and_only_once() {
        let values =
            vec![("workspace", "/a/${key}".to_owned()), ("key", "k".to_owned()), ("key_end", "e".to_owned())];
        assert_eq!(
            expand("${workspace} ${key}${key_end} ${HOME} $key ${", &values),
            "/a/${key} ke ${HOME} $key ${"
        );
    }
}
