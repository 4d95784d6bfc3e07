//! Puts the stored options beneath those that were given.

use std::path::Path;

use clap::Args;
use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_store::Folders;

use super::stored::{self, Kind, RunTable};
use super::{Config, bad};
use crate::error::LaunchError;
use crate::flags::{Given, ImageFlags, RunFlags, definition, summary};

/// These may be relative to the worktree's top. All but the first only in a project's table, or any
/// repository could supply them.
pub(super) const IN_WORKTREE: [&str; 5] = ["private", "config", "context", "dockerfile", "feature"];
/// In a table that names an agent, these are for that one.
const OF_AN_AGENT: [&str; 2] = ["agent-version", "mcp"];
/// Each has no meaning without the second.
const DEPENDENT: [(&str, &str); 5] = [
    ("build-arg", "dockerfile"),
    ("context", "dockerfile"),
    ("target", "dockerfile"),
    ("from", "worktree"),
    ("agent-version", "agent"),
];

impl Given<RunFlags> {
    /// The options of a run in `folder`. `agent` is the one that the command names. With no command at
    /// all, the stored one is started.
    pub fn for_run(
        mut self,
        folder: &Path,
        agent: Option<&str>,
        has_command: bool,
    ) -> Result<RunFlags, Failure> {
        if let Some(agent) = agent {
            self.add("agent", Some(agent.into()));
        }
        self.with_stored(folder, |name| name != "agent" || !has_command)
    }

    /// With only the stored options that choose the image.
    pub fn for_login(mut self, agent: &str) -> Result<RunFlags, Failure> {
        self.add("agent", Some(agent.into()));
        let of_image = |name: &str| {
            definition::<ImageFlags>()
                .get_arguments()
                .any(|it| it.get_long() == Some(name))
        };
        self.with_stored("/".as_ref(), |name| name == "image" || of_image(name))
    }
}

impl Given<ImageFlags> {
    pub fn for_build(self, folder: &Path, has_agent: bool) -> Result<ImageFlags, Failure> {
        let (all, folders) = self.join_stored(folder, |_| true, has_agent)?;
        all.parse_joined(&self, &folders)
    }
}

impl<F: Args + 'static> Given<F> {
    fn with_stored(self, folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<F, Failure> {
        let (all, folders) = self.join_stored(folder, is_wanted, false)?;
        all.parse_joined(&self, &folders)
    }

    fn join_stored(
        &self,
        folder: &Path,
        is_wanted: impl Fn(&str) -> bool,
        has_agent: bool,
    ) -> Result<(Self, Folders), Failure> {
        let (folders, mut all) = (Folders::of_user()?, self.clone());
        let config = Config::load(&folders.config)?;
        let is_empty = |it: &Config| it.run.0.is_empty();
        if self.has("no-defaults") || (is_empty(&config) && config.projects.values().all(is_empty))
        {
            return Ok((all, folders));
        }
        let here = Workspace::around(folder)?;
        let own = config
            .tables_of(here.project(), &folders)
            .map(|it| (&it.run, true));
        let mut switched_off = Vec::new();
        for (RunTable(table), is_own) in own.chain([(&config.run, false)]) {
            let above = Vec::from_iter(all.values.keys().cloned());
            let agents = table
                .get("agent")
                .and_then(|it| it.first())
                .zip(all.value("agent"));
            let is_anothers = agents.is_some_and(|(stored, running)| stored != running);
            let applies =
                |name: &str| is_wanted(name) && !(is_anothers && OF_AN_AGENT.contains(&name));
            for (name, values) in table.iter().filter(|(name, _)| applies(name)) {
                let option = definition::<F>()
                    .get_arguments()
                    .find(|it| it.get_long() == Some(name));
                let has_variable =
                    |it: &clap::Arg| it.get_env().and_then(std::env::var_os).is_some();
                let is_overruled = (stored::kind(name) != Kind::List && all.has(name))
                    || switched_off.contains(&name)
                    || above.iter().any(|other| stored::conflict(name, other));
                if option.is_none_or(has_variable) || is_overruled || values.is_empty() {
                    continue;
                }
                let anchor = |value: &String| anchored(name, value, is_own, &here.root, &folders);
                match stored::kind(name) {
                    Kind::Switch if values[..] == ["true"] => all.add(name, None),
                    Kind::Switch => switched_off.push(name),
                    _ => {
                        let values: Vec<_> = values.iter().map(anchor).collect::<Result<_, _>>()?;
                        let known = all.values.entry(name.clone()).or_default();
                        let fresh = values
                            .into_iter()
                            .map(Into::into)
                            .filter(|it| name == "engine-arg" || !known.contains(it));
                        let fresh = Vec::from_iter(fresh);
                        known.splice(..0, fresh);
                    }
                }
            }
        }
        for (name, needed) in DEPENDENT {
            let is_met = all.has(needed) || (has_agent && needed == "agent");
            if !is_met && !self.has(name) {
                all.remove(name);
            }
        }
        Ok((all, folders))
    }

    /// Says whether a mistake is in what was `given`, or in the file.
    fn parse_joined(&self, given: &Self, folders: &Folders) -> Result<F, Failure> {
        self.parse().map_err(|error| match given.parse() {
            Ok(_) => bad(&folders.config, format!("under [run], {}", summary(&error))).into(),
            Err(error) => LaunchError::Usage(summary(&error)).into(),
        })
    }
}

/// With an absolute path in place of any other.
fn anchored(
    name: &str,
    value: &str,
    is_own: bool,
    top: &Path,
    folders: &Folders,
) -> Result<String, Failure> {
    let Some(place) = stored::path_in(name, value) else {
        return Ok(value.to_owned());
    };
    let (lead, path) = value.split_at(place.start);
    let may_be_relative = name == IN_WORKTREE[0] || (is_own && IN_WORKTREE.contains(&name));
    let path = match path.strip_prefix("~/") {
        Some(below) => folders.home.join(below),
        None if path.starts_with('/') || may_be_relative => top.join(path),
        None => {
            let why = format!(
                "`{name}` has a relative path; write an absolute one, or one that starts with ~/"
            );
            return Err(bad(&folders.config, why).into());
        }
    };
    Ok(format!("{lead}{}", path.display()))
}
