//! What an orchestrator's hooks need: relayed files, host commands and mapped programs.

use std::path::{Component, Path, PathBuf};

use cofferdam_runtime::Mount;
use serde::{Deserialize, Serialize};

use super::mounts::{self, Boundary};
use crate::SandboxError;
use crate::host_command::HostCommand;
use crate::relay::Relayed;

/// As on the command line.
#[derive(Debug, Default)]
pub struct HookRequest<'a> {
    /// Each as `PATH[:in]`.
    pub relays: &'a [String],
    /// Each a program, and the arguments that every call must begin with.
    pub host_commands: &'a [Vec<String>],
    /// Each as `PATH[=NAME]`.
    pub programs: &'a [String],
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hooks {
    pub(crate) relays: Vec<Relayed>,
    pub(crate) host_commands: Vec<HostCommand>,
    pub(crate) programs: Vec<(PathBuf, String)>,
}

struct Judge<'a> {
    boundary: &'a Boundary<'a>,
    mounts: &'a [Mount],
    /// What the sandbox can change on the host.
    writable: Vec<PathBuf>,
}

pub(super) fn resolve(
    request: &HookRequest<'_>,
    boundary: &Boundary<'_>,
    mounts: &[Mount],
) -> Result<Hooks, SandboxError> {
    let judge = Judge { boundary, mounts, writable: boundary.writable(mounts) };
    let bad = |option, spec: &str| {
        let spec = spec.to_owned();
        move |why| SandboxError::BadHook { option, spec, why }
    };
    let mut hooks = Hooks { relays: Vec::new(), host_commands: Vec::new(), programs: Vec::new() };
    for spec in request.relays {
        let relayed = judge.relay(spec).map_err(bad("--relay", spec))?;
        if hooks.relays.iter().any(|other| (&other.source, &other.name) == (&relayed.source, &relayed.name)) {
            return Err(bad("--relay", spec)("it is named twice".into()));
        }
        hooks.relays.push(relayed);
    }
    for words in request.host_commands {
        let command = judge.host_command(words).map_err(bad("--host-command", &words.join(" ")))?;
        match hooks.host_commands.iter_mut().find(|other| other.path == command.path) {
            Some(same) => same.prefixes.extend(command.prefixes),
            None => hooks.host_commands.push(command),
        }
    }
    for spec in request.programs {
        hooks.programs.push(judge.program(spec).map_err(bad("--map-program", spec))?);
    }
    Ok(hooks)
}

fn absolute(text: &str) -> Result<PathBuf, String> {
    let path = std::path::absolute(text).map_err(|error| error.to_string())?;
    if path.components().any(|part| part == Component::ParentDir) {
        return Err("its path holds `..`".into());
    }
    Ok(path.components().collect())
}

impl Judge<'_> {
    /// The real path of something that the sandbox can neither change nor redirect.
    fn fixed(&self, path: &Path) -> Result<PathBuf, String> {
        let changeable = |part: &Path| self.writable.iter().any(|top| mounts::real(part).starts_with(top));
        if path.ancestors().any(changeable) {
            return Err(format!("the sandbox can write to {}", path.display()));
        }
        path.canonicalize().map_err(|error| format!("{}: {error}", path.display()))
    }

    fn relay(&self, spec: &str) -> Result<Relayed, String> {
        let (text, inbound) = spec.strip_suffix(":in").map_or((spec, false), |text| (text, true));
        let path = absolute(text)?;
        let (Some(target), Some(name)) = (path.parent(), path.file_name().and_then(|name| name.to_str()))
        else {
            return Err("it names no file".into());
        };
        let source = self.fixed(target)?;
        let mounted =
            self.mounts.iter().any(|mount| mount.target() == target || mount.target().starts_with(&path));
        let objection = (mounts::reserved(target).or_else(|| self.boundary.objection(&source.join(name))))
            .or_else(|| mounted.then(|| "something else is mounted there".into()));
        objection.map_or_else(
            || Ok(Relayed { source, target: target.to_owned(), name: name.to_owned(), inbound }),
            Err,
        )
    }

    fn host_command(&self, words: &[String]) -> Result<HostCommand, String> {
        let (program, prefix) = words.split_first().ok_or("it names no program")?;
        let path = absolute(program)?;
        let program = self.fixed(&path)?;
        if !program.is_file() {
            return Err(format!("{} is not a file", path.display()));
        }
        Ok(HostCommand { path, program, prefixes: vec![prefix.to_vec()] })
    }

    fn program(&self, spec: &str) -> Result<(PathBuf, String), String> {
        let (text, name) = match spec.rsplit_once('=') {
            Some((text, name)) if !name.contains('/') => (text, name),
            _ => (spec, spec.rsplit('/').next().unwrap_or_default()),
        };
        let path = absolute(text)?;
        if name.is_empty() || self.writable.iter().any(|top| path.starts_with(top)) {
            return Err("it must name a program outside the worktree and the writable mounts".into());
        }
        Ok((path, name.to_owned()))
    }
}
