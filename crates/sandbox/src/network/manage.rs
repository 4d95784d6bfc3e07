//! Reads a sandbox's log and adds to its rules, whether it is running or not.

use std::io;
use std::path::PathBuf;

use cofferdam_broker::log::Entry;
use cofferdam_broker::{Policy, Rule};
use cofferdam_diagnostic::Failure;
use cofferdam_wire::message::{self, Author};
use serde::{Deserialize, Serialize};

use super::{NetworkError, Publish};
use crate::control::{self, Call};
use crate::state::{self, SandboxFolder};
use crate::{Folders, Name, SandboxError, manage};

const FORMAT: u32 = 1;

/// What a supervisor is asked. It answers with a `Result` of its published ports.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    Allow(Vec<Rule>),
    Ports,
}

/// The rules that `net allow` added. They last as long as the sandbox.
#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(default)]
    allow: Vec<Rule>,
}

pub fn log(folders: &Folders, name: &Name) -> Result<Vec<Entry>, Failure> {
    Ok(cofferdam_broker::log::read(existing(folders, name)?.path())?)
}

pub fn allow(folders: &Folders, name: &Name, rules: &[Rule]) -> Result<(), Failure> {
    let mut trial = Policy::default();
    rules.iter().try_for_each(|rule| trial.permit(rule.clone()))?;
    manage::persist(name, || {
        let folder = existing(folders, name)?;
        match folder.claim()? {
            Some(claim) => Ok(Some(store(&claim.folder, rules)?)),
            None => {
                ask(&folder, Order::Allow(rules.to_vec())).ok().map(|answer| answer.map(drop)).transpose()
            }
        }
    })
}

pub fn published(folders: &Folders, name: &Name) -> Result<Vec<Publish>, Failure> {
    ask(&existing(folders, name)?, Order::Ports)
        .map_err(|_| NetworkError::NotRunning { name: name.clone() })?
}

fn existing(folders: &Folders, name: &Name) -> Result<SandboxFolder, SandboxError> {
    state::make_private_state(folders)?;
    let folder = SandboxFolder::new(folders, name);
    if folder.path().exists() { Ok(folder) } else { Err(SandboxError::Unknown { name: name.clone() }) }
}

fn ask(folder: &SandboxFolder, order: Order) -> io::Result<Result<Vec<Publish>, Failure>> {
    message::receive_blocking(&control::call(folder, &Call::Network(order))?, Author::Host)
}

fn path(folder: &SandboxFolder) -> PathBuf {
    folder.path().join("network.json")
}

pub(super) fn stored(folder: &SandboxFolder) -> Result<Vec<Rule>, SandboxError> {
    let path = path(folder);
    let bytes = match fs_err::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        bytes => bytes?,
    };
    match serde_json::from_slice(&bytes) {
        Ok(Stored { format: FORMAT, allow }) => Ok(allow),
        Ok(Stored { format, .. }) => Err(SandboxError::NewerState { path, format }),
        Err(error) => Err(SandboxError::BadFile { path, why: error.to_string() }),
    }
}

/// The caller holds the sandbox's claim.
pub(super) fn store(folder: &SandboxFolder, rules: &[Rule]) -> Result<(), SandboxError> {
    let allow = super::sorted(stored(folder)?.into_iter().chain(rules.iter().cloned()));
    let draft = path(folder).with_extension("json.new");
    fs_err::write(
        &draft,
        serde_json::to_vec_pretty(&Stored { format: FORMAT, allow }).map_err(io::Error::from)?,
    )?;
    Ok(fs_err::rename(draft, path(folder))?)
}
