//! Runs a collection's tests as the reference CLI's `features test` does, with nothing mounted.

mod case;
mod container;
mod recipe;

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use cofferdam_devcontainer::config::{Entry, Hook, Merged, Metadata, Probe, expand_container_env};
use cofferdam_diagnostic::Failure;
use cofferdam_image::{Built, Concern, Recipe, check_script};
use cofferdam_registry::Store;
use cofferdam_runtime::Engine;
use serde::Deserialize;
use walkdir::WalkDir;

pub use self::case::{Case, Choice, cases};
use self::container::Container;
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
    pub engine: &'a Engine,
    pub store: &'a Store,
    pub build: &'a dyn Fn(&Recipe) -> Result<Built, Failure>,
    pub tell: &'a dyn Fn(Told<'_>),
    /// Whether `privileged`, `capAdd` and `securityOpt` are granted.
    pub grant_privileges: bool,
}

impl Runner<'_> {
    pub fn run(&self, case: &Case) -> Result<(), Failure> {
        let recipe = recipe::of_case(case, self.collection, self.store)?;
        let concerns =
            recipe.concerns()?.into_iter().filter(|it| !matches!(it, Concern::RunTimeFields { .. }));
        let notices = case.notices().chain(concerns.map(|concern| concern.to_string()));
        notices.for_each(|text| (self.tell)(Told::Notice(text)));
        let built = (self.build)(&recipe)?;
        Ok(self.run_in(&built, case)?)
    }

    fn run_in(&self, built: &Built, case: &Case) -> Result<(), AuthoringError> {
        let entries = entries(built, case)?;
        let merged = Merged(&entries);
        let staging = tempfile::Builder::new().prefix("cofferdam-feature-test-").tempdir()?;
        let workspace = staging.path().join(&WORKSPACE[1..]);
        stage(case, &workspace)?;

        let entrypoints = merged.all(|metadata| &metadata.entrypoint);
        let entrypoints: Vec<_> = entrypoints.iter().map(|entrypoint| entrypoint.value.as_str()).collect();
        let container =
            Container::start(self.engine, &self.run_args(merged), &built.image_id, &entrypoints, self.tell)?;
        container.copy_in(&workspace)?;

        let user = merged.remote_user().or(merged.container_user());
        let launcher = launcher(merged, &container, case)?;
        let exec = |step: String, argv: &[String]| {
            container.exec(step, user, &[&launcher, argv].concat(), self.tell)
        };
        for hook in Hook::ALL {
            for lifecycle in merged.hooks(hook) {
                let step = || format!("the {} of {}", hook.property(), lifecycle.origin);
                lifecycle.value.commands().iter().try_for_each(|argv| exec(step(), argv))?;
            }
        }
        exec(case.script.clone(), &[format!("./{}", case.script)])
    }

    fn run_args(&self, merged: Merged<'_>) -> Vec<String> {
        let mut args = Vec::from_iter(merged.container_user().map(|user| format!("--user={user}")));
        args.extend(
            merged.container_env().iter().map(|(name, value)| format!("--env={name}={}", value.value)),
        );
        let privileges = merged.all(|metadata| {
            let capabilities = metadata.cap_add.iter().map(|name| format!("--cap-add={name}"));
            let options = metadata.security_opt.iter().map(|option| format!("--security-opt={option}"));
            capabilities.chain(options).chain(metadata.privileged.then(|| "--privileged".to_owned()))
        });
        for privilege in privileges {
            if !self.grant_privileges {
                let text = format!(
                    "withheld from {}: {}; see --grant-privileges",
                    privilege.origin, privilege.value
                );
                (self.tell)(Told::Notice(text));
            } else if !args.contains(&privilege.value) {
                args.push(privilege.value);
            }
        }
        for mount in merged.mounts() {
            let text = format!("withheld from {}: the mount at {}", mount.origin, mount.value.target);
            (self.tell)(Told::Notice(text));
        }
        args
    }
}

/// The base's and the Features' run-time settings, then the scenario's.
fn entries(built: &Built, case: &Case) -> Result<Vec<Entry>, AuthoringError> {
    let entry = |value: &serde_json::Value| {
        let origin = value["id"].as_str().unwrap_or("the base image").to_owned();
        match Metadata::deserialize(case.variables.expand_json(value)) {
            Ok(metadata) => Ok(Entry { origin, metadata }),
            Err(error) => {
                Err(AuthoringError::Scenario(format!("the metadata of {origin} is invalid: {error}")))
            }
        }
    };
    let own = Entry { origin: case.name.clone(), metadata: case.config.metadata.clone() };
    built.metadata.iter().map(entry).chain([Ok(own)]).collect()
}

/// The words that give a command the remote user's environment.
fn launcher(
    merged: Merged<'_>,
    container: &Container<'_>,
    case: &Case,
) -> Result<Vec<String>, AuthoringError> {
    let probe = match merged.probe() {
        Probe::None => "",
        Probe::LoginShell => "-lc",
        Probe::InteractiveShell => "-ic",
        Probe::LoginInteractiveShell => "-lic",
    };
    let mut words = vec!["/bin/sh".to_owned(), format!("{WORKSPACE}/{LAUNCHER_FILE}"), probe.to_owned()];
    let remote_env = merged.remote_env();
    let inside = if remote_env.is_empty() { Default::default() } else { container.environment()? };
    let mut assignments = Vec::new();
    for (name, value) in remote_env {
        match value.value.map(|text| expand_container_env(text, &|name| inside.get(name).cloned())) {
            Some(value) => assignments.push(format!("{name}={value}")),
            None => words.extend(["-u".to_owned(), name.to_owned()]),
        }
    }
    let own = case.env.iter().map(|(name, value)| format!("{name}={value}"));
    Ok(words.into_iter().chain(["--".to_owned()]).chain(assignments).chain(own).collect())
}

/// Copies the test's folder and adds the library. Any user may run and change all of it.
fn stage(case: &Case, workspace: &Path) -> Result<(), AuthoringError> {
    let script = case.folder.join(&case.script);
    check_script(&script, &fs_err::read(&script)?)?;
    copy_tree(&case.folder, workspace)?;
    let settings = workspace.join(".devcontainer");
    if case.config.folder().is_dir() && settings.symlink_metadata().is_err() {
        copy_tree(case.config.folder(), &settings)?;
    }
    for (name, text) in [
        ("dev-container-features-test-lib", include_str!("testing/library.sh")),
        (LAUNCHER_FILE, include_str!("testing/launcher.sh")),
    ] {
        let file = workspace.join(name);
        // The folder may hold a link of that name, which a write would follow.
        let _ = fs_err::remove_file(&file);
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
