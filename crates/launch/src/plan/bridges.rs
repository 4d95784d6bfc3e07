//! Judges the relayed files, host commands and mapped programs that an orchestrator asks for.

use std::path::{Component, Path, PathBuf};

use cofferdam_spec::{Mount, reserved};
use cofferdam_store::files::real;
use cofferdam_supervisor::{Bridges, HostCommand, Relayed, Way};

use super::boundary::{Boundary, in_real_folder};
use crate::error::LaunchError;
use crate::mounts::split_target;
use crate::options::BridgeOptions;

struct Judge<'a> {
    boundary: &'a Boundary<'a>,
    mounts: &'a [Mount],
    /// What the sandbox can change on the host.
    writable: Vec<PathBuf>,
}

pub(super) fn resolve(
    options: &BridgeOptions,
    boundary: &Boundary<'_>,
    mounts: &[Mount],
) -> Result<Bridges, LaunchError> {
    let judge = Judge {
        boundary,
        mounts,
        writable: boundary.writable(mounts),
    };
    let bad = |option, spec: &str| {
        let spec = spec.to_owned();
        move |why| LaunchError::BadBridge { option, spec, why }
    };
    let mut bridges = Bridges::default();
    for spec in &options.relays {
        let relayed = judge.relay(spec).map_err(bad("--relay", spec))?;
        if bridges
            .relays
            .iter()
            .any(|other| (&other.source, &other.name) == (&relayed.source, &relayed.name))
        {
            return Err(bad("--relay", spec)("it is named twice".into()));
        }
        bridges.relays.push(relayed);
    }
    for words in &options.host_commands {
        let command = judge
            .host_command(words)
            .map_err(bad("--host-command", &words.join(" ")))?;
        match bridges
            .host_commands
            .iter_mut()
            .find(|other| other.paths == command.paths && other.program == command.program)
        {
            Some(same) => same.prefixes.extend(command.prefixes),
            None => bridges.host_commands.push(command),
        }
    }
    for spec in &options.programs {
        bridges
            .programs
            .push(judge.program(spec).map_err(bad("--map-program", spec))?);
    }
    Ok(bridges)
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
        let changeable = |part: &Path| self.writable.iter().any(|top| real(part).starts_with(top));
        if path.ancestors().any(changeable) {
            return Err(format!("the sandbox can write to {}", path.display()));
        }
        path.canonicalize()
            .map_err(|error| format!("{}: {error}", path.display()))
    }

    fn relay(&self, spec: &str) -> Result<Relayed, String> {
        let (text, way) = match spec.rsplit_once(':') {
            Some((text, "in")) => (text, Way::In),
            Some((text, "both")) => (text, Way::Both),
            _ => (spec, Way::Out),
        };
        let path = absolute(text)?;
        let (Some(target), Some(name)) = (
            path.parent(),
            path.file_name().and_then(|name| name.to_str()),
        ) else {
            return Err("it names no file".into());
        };
        let source = self.fixed(target)?;
        let mounted = self.mounts.iter().any(|Mount { target: taken, .. }| {
            let hides = |folder: &Path| taken == folder || taken.starts_with(folder.join(name));
            hides(target) || hides(&source)
        });
        let objection = (reserved(target)
            .or_else(|| reserved(&source))
            .or_else(|| self.boundary.objection(&source.join(name))))
        .or_else(|| mounted.then(|| "something else is mounted there".into()));
        objection.map_or_else(
            || {
                Ok(Relayed {
                    source,
                    target: target.to_owned(),
                    name: name.to_owned(),
                    way,
                })
            },
            Err,
        )
    }

    fn host_command(&self, words: &[String]) -> Result<HostCommand, String> {
        let (program, prefix) = words.split_first().ok_or("it names no program")?;
        let (program, target) = split_target(program, |path| Path::new(path).exists());
        let path = absolute(target.unwrap_or(program))?;
        let program = self.fixed(&absolute(program)?)?;
        if !program.is_file() {
            return Err(format!("{} is not a file", program.display()));
        }
        let spelt = |word: &String| {
            (
                word.clone(),
                word.starts_with('/').then(|| real(word.as_ref())),
            )
        };
        Ok(HostCommand {
            paths: [path.clone(), in_real_folder(&path)],
            program,
            prefixes: vec![prefix.iter().map(spelt).collect()],
        })
    }

    fn program(&self, spec: &str) -> Result<(PathBuf, String), String> {
        let (text, name) = match spec.rsplit_once('=') {
            Some((text, name)) if !name.contains('/') => (text, name),
            _ => (spec, spec.rsplit('/').next().unwrap_or_default()),
        };
        let path = absolute(text)?;
        if name.is_empty() || self.writable.iter().any(|top| path.starts_with(top)) {
            return Err(
                "it must name a program outside the worktree and the writable mounts".into(),
            );
        }
        Ok((path, name.to_owned()))
    }
}
