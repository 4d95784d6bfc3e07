//! What a sandbox remembers of its last run, so that it can be started again. It holds no secret.

mod exposure;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_project::Locking;
use cofferdam_registry::Freshness;
use cofferdam_spec::Name;
use cofferdam_store::secrecy::{holds_secret, is_secret};
use cofferdam_store::{StoreError, files, versioned};
use cofferdam_supervisor::Sandboxes;
use serde::{Deserialize, Serialize};

use self::exposure::Exposure;
use crate::options::{Command, ConfigChoice, RunOptions};
use crate::settings::Settings;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memo {
    /// With absolute paths, and of an agent's arguments only those that last.
    pub(crate) options: RunOptions,
    /// The variables whose values were left out.
    pub(crate) withheld: Vec<String>,
    /// What else was left out, without which it cannot be started again.
    pub(crate) unkept: Vec<String>,
    /// The agent's options that are not repeated.
    pub(crate) dropped: Vec<String>,
    /// In a main checkout, the commit that the run began at.
    pub(crate) began: Option<String>,
    exposure: Exposure,
}

impl Memo {
    pub(crate) fn of(settings: &Settings) -> Self {
        let mut memo = Self {
            options: settings.options.clone(),
            ..Self::default()
        };
        let options = &mut memo.options;
        anchor(options);
        options.folder.clone_from(&settings.workspace.cwd);
        (options.name, options.branch, options.from) = (Some(settings.name.clone()), None, None);
        // These ask for something to be done once.
        if options.build.freshness == Freshness::Refresh {
            options.build.freshness = Freshness::Cached;
        }
        if options.build.locking == Locking::Write {
            options.build.locking = Locking::Read;
        }
        if let (Command::Agent(args), Some(profile)) = (&mut options.command, &settings.profile) {
            (*args, memo.dropped) = lasting(args, &profile.lasting);
        }
        memo.withhold_secrets();
        memo.exposure = Exposure::of(&memo.options, settings);
        memo
    }

    fn withhold_secrets(&mut self) {
        let RunOptions {
            variables,
            command,
            build,
            limits,
            notify,
            own,
            bridges,
            ..
        } = &mut self.options;
        for variable in variables.named.iter_mut().chain(&mut variables.listed) {
            let name = variable.name().to_owned();
            if variable
                .value
                .take_if(|value| is_secret(&name, &value.to_string_lossy()))
                .is_some()
            {
                self.withheld.push(name);
            }
        }
        let mut note = |what: &str, is_left_out: bool| {
            self.unkept.extend(is_left_out.then(|| what.to_owned()))
        };
        if let Command::Program(argv) = command {
            note(
                "its command",
                clear_if(argv, |it| holds_secret(&it.to_string_lossy())),
            );
        }
        note(
            "--build-arg",
            clear_if(&mut build.build_args, |(name, value)| {
                is_secret(name, value)
            }),
        );
        note(
            "--feature",
            clear_if(&mut build.features, |it| {
                it.options
                    .iter()
                    .any(|(name, value)| is_secret(name, value))
            }),
        );
        note("--pip", clear_if(&mut build.pip, |it| holds_secret(it)));
        note(
            "--engine-arg",
            clear_if(&mut limits.engine_args, |it| holds_secret(it)),
        );
        note(
            "--host-command",
            clear_if(&mut bridges.host_commands, |it| {
                it.iter().skip(1).any(|word| holds_secret(word))
            }),
        );
        note(
            "--setup",
            own.setup.take_if(|it| holds_secret(it)).is_some(),
        );
        note("--notify", notify.take_if(|it| holds_secret(it)).is_some());
    }

    pub(crate) fn load(sandboxes: &Sandboxes, name: &Name) -> Result<Option<Self>, StoreError> {
        versioned::load(&sandboxes.launch_record(name))
    }

    /// What the user should know of how this run differs from the sandbox's last.
    pub(crate) fn warning(&self, sandboxes: &Sandboxes, name: &Name) -> Option<String> {
        let last = Self::load(sandboxes, name).or_log("read the last run's options")??;
        let wider = self.exposure.beyond(&last.exposure).join(", ");
        let remedy = if self.options.resumes {
            String::new()
        } else {
            format!("; `cofferdam resume {name}` starts it as it was")
        };
        (!wider.is_empty())
            .then(|| format!("this run opens the sandbox wider than its last: {wider}{remedy}"))
    }

    /// Only once this run has started the sandbox.
    pub(crate) fn save(&self, sandboxes: &Sandboxes, name: &Name) -> Result<(), StoreError> {
        let last = Self::load(sandboxes, name)
            .or_log("read the last run's options")
            .flatten();
        let agent = last.and_then(|it| it.options.agent);
        // A test that is run between an agent's sessions is not what its user comes back to.
        let is_aside = agent.is_some() && self.options.agent.is_none() && !self.options.detach;
        if is_aside || self.options.resumes {
            return Ok(());
        }
        if agent != self.options.agent {
            files::remove(&sandboxes.prompt_mark(name))?;
        }
        versioned::save(&sandboxes.launch_record(name), self)
    }
}

fn clear_if<T>(all: &mut Vec<T>, is_secret: impl Fn(&T) -> bool) -> bool {
    all.iter().any(is_secret) && !std::mem::take(all).is_empty()
}

/// The `known` options with their values, and the names of the other long ones.
fn lasting(args: &[OsString], known: &[String]) -> (Vec<OsString>, Vec<String>) {
    let (mut kept, mut dropped) = (Vec::new(), Vec::new());
    let mut words = args.iter().take_while(|word| *word != "--");
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let name = text.split('=').next().unwrap_or_default();
        let mut option = vec![word.clone()];
        let is_known = known.iter().any(|it| it == name);
        if is_known && name == text {
            option.extend(words.next().cloned());
        }
        if is_known && !option.iter().any(|it| holds_secret(&it.to_string_lossy())) {
            kept.extend(option);
        } else if is_known || (name.starts_with("--") && !name.contains(' ')) {
            dropped.push(name.to_owned());
        }
    }
    (kept, dropped)
}

/// Makes each path mean the same from any folder.
fn anchor(options: &mut RunOptions) {
    let here = std::env::current_dir().unwrap_or_default();
    let RunOptions {
        variables,
        mounts,
        repositories,
        build,
        bridges,
        ..
    } = options;
    let files = [
        &mut variables.allowlist,
        &mut build.dockerfile,
        &mut build.context,
        &mut build.ca_bundle,
    ];
    let secrets = build.building.secrets.iter_mut().map(|it| &mut it.file);
    let mut paths: Vec<&mut PathBuf> = files
        .into_iter()
        .chain(secrets)
        .flatten()
        .chain(repositories)
        .chain(&mut build.compose)
        .collect();
    if let ConfigChoice::File(file) = &mut build.config {
        paths.push(file);
    }
    for path in paths {
        *path = here.join(&*path);
    }
    let features = build.features.iter_mut().map(|it| &mut it.reference);
    let programs = bridges
        .host_commands
        .iter_mut()
        .filter_map(|words| words.first_mut());
    let programs = programs.filter(|it| it.split(':').next().is_some_and(|it| it.contains('/')));
    let texts = mounts
        .iter_mut()
        .filter(|it| !it.starts_with("~/"))
        .chain(&mut bridges.relays)
        .chain(&mut bridges.programs);
    for text in texts
        .chain(programs)
        .chain(features.filter(|it| it.starts_with('.')))
    {
        *text = here.join(Path::new(text)).to_string_lossy().into_owned();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_keeps_its_model_and_not_its_prompt() {
        let args = [
            "-p",
            "--model",
            "big",
            "--effort=high",
            "--fast",
            "--settings",
            "{\"token\": \"x\"}",
            "--fix it",
            "--",
            "--model",
        ];
        let known = ["--model", "--effort", "--settings"].map(String::from);
        let (kept, dropped) = lasting(&args.map(OsString::from), &known);
        assert_eq!(kept, ["--model", "big", "--effort=high"]);
        assert_eq!(dropped, ["--fast", "--settings"]);
    }

    #[test]
    fn a_stored_memo_still_opens() {
        let stored = include_bytes!("memo/format-1.json");
        let memo: Memo = versioned::decode("stored".as_ref(), stored).unwrap();
        let [was, is] = [&stored[..], &versioned::encode(&memo).unwrap()]
            .map(|it| serde_json::from_slice(it).unwrap());
        assert!(keeps(&is, &was), "{is:#}");
    }

    fn keeps(is: &serde_json::Value, was: &serde_json::Value) -> bool {
        match was.as_object() {
            Some(members) => members.iter().all(|(name, was)| keeps(&is[name], was)),
            None => is == was,
        }
    }
}
