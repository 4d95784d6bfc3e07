//! Runs a collection's tests as the reference CLI's `features test` does, with nothing mounted.

mod case;
mod recipe;

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use cofferdam_devcontainer::config::{Entry, Hook, Merged, Metadata, Probe, expand_container_env};
use cofferdam_diagnostic::{Failure, log};
use cofferdam_image::{Built, Concern, Recipe, check_script};
use cofferdam_registry::Store;
use cofferdam_runtime::builder::{Privilege, Test, TestContainer};
use cofferdam_runtime::{BuildError, Builder};
use cofferdam_store::files;
use serde::Deserialize;
use walkdir::WalkDir;

pub use self::case::{Case, Choice, cases};
use crate::{AuthoringError, Collection};

/// Where the test's folder is copied to, and where its script and hooks run.
const WORKSPACE: &str = "/cofferdam-test";
const LAUNCHER_FILE: &str = ".cofferdam-launch.sh";

/// What a running test has to say.
#[derive(Debug)]
pub enum Told<'a> {
    /// Something that the test asks for and does not get.
    Notice(String),
    Output(&'a str),
}

pub struct Runner<'a> {
    pub collection: &'a Collection,
    pub builder: &'a dyn Builder,
    pub store: &'a Store,
    pub build: &'a dyn Fn(&Recipe) -> Result<Built, Failure>,
    pub tell: &'a dyn Fn(Told<'_>),
    /// Whether `privileged`, `capAdd` and `securityOpt` are granted.
    pub grant_privileges: bool,
    /// How long each test's container may run.
    pub limit: Duration,
}

impl Runner<'_> {
    pub fn run(&self, case: &Case) -> Result<(), Failure> {
        let recipe = recipe::of_case(case, self.collection, self.store)?;
        let concerns = recipe
            .concerns()?
            .into_iter()
            .filter(|it| !matches!(it, Concern::RunTimeFields { .. }));
        for text in case
            .notices()
            .chain(concerns.map(|concern| concern.to_string()))
        {
            (self.tell)(Told::Notice(text));
        }
        let built = (self.build)(&recipe)?;
        Ok(self.run_in(&built, case)?)
    }

    fn run_in(&self, built: &Built, case: &Case) -> Result<(), AuthoringError> {
        let _timed = log::step("run a Feature's test");
        let entries = entries(built, case)?;
        let merged = Merged(&entries);
        let staging = tempfile::Builder::new()
            .prefix("cofferdam-feature-test-")
            .tempdir_in(self.builder.scratch_folder()?)?;
        let workspace = staging.path().join(&WORKSPACE[1..]);
        stage(case, &workspace)?;

        for mount in merged.mounts() {
            let text = format!(
                "withheld from {}: the mount at {}",
                mount.origin, mount.value.target
            );
            (self.tell)(Told::Notice(text));
        }
        let env = merged.container_env().into_iter();
        let entrypoints = merged.all(|metadata| &metadata.entrypoint).into_iter();
        let test = Test {
            image_id: &built.image_id,
            user: merged.container_user(),
            env: env
                .map(|(name, value)| (name.to_string(), value.value.to_string()))
                .collect(),
            privileges: self.privileges(merged),
            entrypoints: entrypoints
                .map(|entrypoint| entrypoint.value.clone())
                .collect(),
            folder: &workspace,
            limit: self.limit,
        };
        let output = |line: &str| (self.tell)(Told::Output(line));
        let at_start = |error| self.failure("the container's start", error);
        let container = self.builder.start_test(&test, &output).map_err(at_start)?;

        let user = merged.remote_user().or(merged.container_user());
        let launcher = launcher(merged, container.as_ref(), case).map_err(at_start)?;
        let run = |step: &str, argv: &[String]| {
            tracing::debug!("{}: {step}", case.name);
            container
                .run(user, &[&launcher, argv].concat())
                .map_err(|error| self.failure(step, error))
        };
        for hook in Hook::ALL {
            for lifecycle in merged.hooks(hook) {
                for argv in lifecycle.value.commands().iter() {
                    run(
                        &format!("the {} of {}", hook.property(), lifecycle.origin),
                        argv,
                    )?;
                }
            }
        }
        run(&case.script, &[format!("./{}", case.script)])
    }

    /// Those that are granted. It names the others.
    fn privileges(&self, merged: Merged<'_>) -> Vec<Privilege> {
        let asked = merged.all(|metadata| {
            let capabilities = metadata.cap_add.iter().cloned().map(Privilege::Capability);
            let options = metadata
                .security_opt
                .iter()
                .cloned()
                .map(Privilege::SecurityOption);
            capabilities
                .chain(options)
                .chain(metadata.privileged.then_some(Privilege::All))
        });
        let mut granted = Vec::new();
        for privilege in asked {
            if !self.grant_privileges {
                let what = match &privilege.value {
                    Privilege::Capability(name) => format!("capAdd {name}"),
                    Privilege::SecurityOption(option) => format!("securityOpt {option}"),
                    Privilege::All => "privileged".into(),
                };
                let text = format!(
                    "withheld from {}: {what}; see --grant-privileges",
                    privilege.origin
                );
                (self.tell)(Told::Notice(text));
            } else if !granted.contains(&privilege.value) {
                granted.push(privilege.value);
            }
        }
        granted
    }

    fn failure(&self, step: &str, error: BuildError) -> AuthoringError {
        let step = step.to_owned();
        match error {
            BuildError::Failed { output, .. } => AuthoringError::TestFailed { step, output },
            BuildError::Late { output, .. } => AuthoringError::TestTimeout {
                seconds: self.limit.as_secs(),
                step,
                output,
            },
            error => error.into(),
        }
    }
}

/// The base's and the Features' run-time settings, then the scenario's.
fn entries(built: &Built, case: &Case) -> Result<Vec<Entry>, AuthoringError> {
    let entry = |value: &serde_json::Value| {
        let origin = value["id"].as_str().unwrap_or("the base image").to_owned();
        match Metadata::deserialize(case.variables.expand_json(value)) {
            Ok(metadata) => Ok(Entry { origin, metadata }),
            Err(error) => Err(AuthoringError::Scenario(format!(
                "the metadata of {origin} is invalid: {error}"
            ))),
        }
    };
    let own = Entry {
        origin: case.name.clone(),
        metadata: case.config.metadata.clone(),
    };
    built.metadata.iter().map(entry).chain([Ok(own)]).collect()
}

/// The words that give a command the remote user's environment.
fn launcher(
    merged: Merged<'_>,
    container: &dyn TestContainer,
    case: &Case,
) -> Result<Vec<String>, BuildError> {
    let probe = match merged.probe() {
        Probe::None => "",
        Probe::LoginShell => "-lc",
        Probe::InteractiveShell => "-ic",
        Probe::LoginInteractiveShell => "-lic",
    };
    let mut words = vec![
        "/bin/sh".to_owned(),
        format!("{WORKSPACE}/{LAUNCHER_FILE}"),
        probe.to_owned(),
    ];
    let remote_env = merged.remote_env();
    let inside = if remote_env.is_empty() {
        Default::default()
    } else {
        container.environment()?
    };
    let mut assignments = Vec::new();
    for (name, value) in remote_env {
        match value
            .value
            .map(|text| expand_container_env(text, &|name| inside.get(name).cloned()))
        {
            Some(value) => assignments.push(format!("{name}={value}")),
            None => words.extend(["-u".to_owned(), name.to_owned()]),
        }
    }
    let own = case
        .env
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    Ok(words
        .into_iter()
        .chain(["--".to_owned()])
        .chain(assignments)
        .chain(own)
        .collect())
}

/// Copies the test's folder and adds the library. Any user may run and change all of it.
fn stage(case: &Case, workspace: &Path) -> Result<(), AuthoringError> {
    let script = case.folder.join(&case.script);
    check_script(&script, &crate::layout::read(&script)?)?;
    copy_tree(&case.folder, workspace)?;
    let settings = workspace.join(".devcontainer");
    if case.config.folder().is_dir() && settings.symlink_metadata().is_err() {
        copy_tree(case.config.folder(), &settings)?;
    }
    for (name, text) in [
        (
            "dev-container-features-test-lib",
            include_str!("testing/library.sh"),
        ),
        (LAUNCHER_FILE, include_str!("testing/launcher.sh")),
    ] {
        let file = workspace.join(name);
        // The folder may hold a link of that name, which a write would follow.
        files::remove(&file)?;
        fs_err::write(&file, text)?;
        fs_err::set_permissions(&file, Permissions::from_mode(0o777))?;
    }
    Ok(())
}

/// A link stays one, so that no file from outside the folder is copied.
fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path()));
        if entry.file_type().is_file() {
            fs_err::copy(entry.path(), &copy)?;
        } else if entry.file_type().is_dir() || entry.depth() == 0 {
            fs_err::create_dir(&copy)?;
        } else {
            fs_err::os::unix::fs::symlink(fs_err::read_link(entry.path())?, &copy)?;
            continue;
        }
        fs_err::set_permissions(&copy, Permissions::from_mode(0o777))?;
    }
    Ok(())
}
