//! A container on an engine that is on another machine. It runs by itself, and each connection is
//! an `exec`.

use std::process::Command;
use std::sync::Arc;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::Folders;
use cofferdam_wire::{GUEST_PATH, OWN_FOLDER, Setup};

use super::start::{not_started, remove_if_refused};
use super::{Engine, docker};
use crate::attached::Started;
use crate::error::EngineError;
use crate::far::{self, Way, off_loop};
use crate::guest;
use crate::runtime::{Description, Runtime};

/// The container's own has the guest's capabilities, and the file may be a root user's by now.
const NOBODY: &str = "--user=65534:65534";

struct Container {
    engine: Engine,
    name: String,
}

impl Way for Container {
    fn exec(&self, words: &[&str]) -> Command {
        let (engine, mut command) = (&self.engine, self.engine.command());
        let flags = docker::attach_flags(
            engine.kind(),
            engine.machine(),
            cofferdam_wire::Transport::Stdio,
        );
        command
            .arg("exec")
            .args(flags)
            .args([NOBODY, &self.name, GUEST_PATH])
            .args(words);
        command
    }

    fn ending(&self) -> Option<String> {
        ending(&self.engine, &self.name)
    }
}

pub(super) fn ending(engine: &Engine, name: &str) -> Option<String> {
    let format = "--format={{.State.Running}} {{.State.OOMKilled}} {{.State.ExitCode}}";
    let state = match engine.call(["container", "inspect", format, name]) {
        Err(error) if error.is_not_found() => return Some("its container was removed".into()),
        state => state.or_log("ask for the container's state")?,
    };
    match Vec::from_iter(state.split_whitespace())[..] {
        ["false", "true", _] => Some("its container ran out of memory".into()),
        ["false", _, "0"] => Some("its lease ran out; --lease gives it longer".into()),
        ["false", _, status] => Some(format!("its container ended with the status {status}")),
        _ => None,
    }
}

impl Container {
    /// At each start, since a command that is root could have replaced the guest. Returns false if
    /// there is no such container.
    fn start(&self, folders: &Folders) -> Result<bool, EngineError> {
        let folder = guest::in_folder(folders)?;
        let source = format!("{}/.", docker::exact(folder.path())?);
        let copied = self
            .engine
            .call(["cp", &source, &format!("{}:{OWN_FOLDER}", self.name)]);
        match copied.and_then(|_| self.engine.call(["start", &self.name])) {
            // Each engine's `cp` has its own words for that.
            Err(_)
                if self
                    .engine
                    .inspect(&self.name)
                    .is_err_and(|it| it.is_not_found()) =>
            {
                Ok(false)
            }
            started => started.map(|_| true),
        }
    }

    fn create(&self, args: &[String]) -> Result<(), EngineError> {
        match self.engine.call_quietly(args) {
            // The sandbox's folder was deleted by hand, and its container was not.
            Err(error) if error.is_name_taken() => {
                self.engine.remove(&self.name)?;
                self.engine.call_quietly(args)
            }
            created => created,
        }
    }
}

fn container(engine: &Engine, description: &Description) -> Arc<Container> {
    Arc::new(Container {
        engine: engine.clone(),
        name: description.container.clone(),
    })
}

pub(super) async fn start(
    engine: &Engine,
    description: &Description,
    folders: &Folders,
    reuse: bool,
    mut setup: Setup,
) -> Result<Started, EngineError> {
    let container = container(engine, description);
    let (ours, folders, args) = (
        container.clone(),
        folders.clone(),
        description.argv[1..].to_vec(),
    );
    let fresh = off_loop(move || {
        if reuse && ours.start(&folders)? {
            return Ok(false);
        }
        ours.create(&args)?;
        match ours.start(&folders)? {
            true => Ok(true),
            false => Err(EngineError::NotStarted {
                why: "its container was removed".into(),
            }),
        }
    });
    let fresh = fresh.await.map_err(not_started)?;
    setup.borrowed.clone_from(&description.lent);
    let started = far::meet(container, &description.container, setup, fresh).await;
    remove_if_refused(engine, &description.container, started.as_ref().err()).await;
    started
}

pub(super) async fn reopen(
    engine: &Engine,
    description: &Description,
    folders: &Folders,
    setup: Setup,
) -> Result<Option<Started>, EngineError> {
    let container = container(engine, description);
    let (ours, folders) = (container.clone(), folders.clone());
    if !off_loop(move || ours.start(&folders)).await? {
        return Ok(None);
    }
    far::meet(container, &description.container, setup, false)
        .await
        .map(Some)
}
