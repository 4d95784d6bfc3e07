//! Learns what stands behind an engine's command: `docker` may be Podman, or lead to its socket.
//!
//! The answer is kept in the cache until the command, its socket or the boot changes, so a warm
//! start asks nothing.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Folders, digest, files, make_private, versioned};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::address::{self, Address};
use super::cli::Cli;
use super::machine::{self, Identity, Machine};
use crate::error::EngineError;
use crate::kind::Kind;

#[derive(Debug, Clone)]
pub(super) struct Known {
    /// What drives the engine, in its own words.
    pub(super) cli: Cli,
    pub(super) machine: Machine,
    /// The engine is Podman, and only Docker's command is here to drive it.
    pub(super) lacks_podman: bool,
}

#[derive(Serialize, Deserialize)]
struct Note {
    /// Of all that the answer holds for.
    stamp: String,
    kind: Kind,
    /// Podman's command, where Docker's leads to Podman's socket.
    podman: Option<PathBuf>,
    machine: Machine,
}

impl Known {
    pub(super) fn assumed(cli: &Cli) -> Self {
        Self {
            cli: cli.clone(),
            machine: Machine::assumed(cli.kind),
            lacks_podman: false,
        }
    }
}

/// An engine that fails or gives no sense is taken by its name: the next call will say what is
/// amiss. The one error is that the time ran out.
pub(super) fn recognise(named: &Cli, limit: Duration) -> Result<Known, EngineError> {
    if named.kind == Kind::Apple {
        return Ok(Known::assumed(named));
    }
    let (stamp, end) = (stamp(named), Instant::now() + limit);
    let is_current = |it: &Note| it.stamp == stamp && it.podman.as_deref().is_none_or(Path::exists);
    if let Some(note) = recall(named).filter(is_current) {
        return Ok(known(named, note));
    }
    let (mut identity, mut podman) = (ask(named, end)?, None);
    if identity == Some(Identity::DockerOnPodman) {
        podman = which::which(Kind::Podman.program()).ok();
        if let Some(program) = &podman {
            identity = ask(&on_dockers_socket(named, program), end)?;
        }
    }
    let Some(Identity::Is(kind, machine)) = identity else {
        return Ok(Known {
            lacks_podman: identity.is_some() || podman.is_some(),
            ..Known::assumed(named)
        });
    };
    let note = Note {
        stamp,
        kind,
        podman,
        machine,
    };
    remember(named, &note).or_log("remember what the engine is");
    Ok(known(named, note))
}

/// An engine's settings can change with no sign that [`stamp`] sees.
pub(super) fn forget(named: &Cli) {
    if let Some(file) = place(named) {
        files::remove(&file).or_log("forget what the engine is");
    }
}

fn known(named: &Cli, note: Note) -> Known {
    let cli = match &note.podman {
        Some(program) => on_dockers_socket(named, program),
        None => Cli {
            kind: note.kind,
            ..named.clone()
        },
    };
    Known {
        cli,
        machine: note.machine,
        lacks_podman: false,
    }
}

/// Docker's command refuses the options that keep the host's uid, and would build elsewhere.
fn on_dockers_socket(docker: &Cli, program: &Path) -> Cli {
    let host = address::docker_host(&docker.address);
    Cli {
        kind: Kind::Podman,
        program: program.to_owned(),
        address: Address::from([("CONTAINER_HOST".into(), host)]),
    }
}

fn ask(cli: &Cli, end: Instant) -> Result<Option<Identity>, EngineError> {
    let mut answers = [Value::Null, Value::Null];
    for (verb, answer) in ["info", "version"].into_iter().zip(&mut answers) {
        let left = end.saturating_duration_since(Instant::now());
        let text = match cli.call([verb, "--format", "{{json .}}"], left) {
            Err(late @ EngineError::Timeout { .. }) => return Err(late),
            text => text.or_log("ask the engine what it is").unwrap_or_default(),
        };
        match serde_json::from_str(&text) {
            Ok(value) => *answer = value,
            Err(_) => return Ok(None),
        }
    }
    let ([info, version], kernel) = (answers, machine::own_kernel());
    Ok(machine::identify(&info, &version, kernel.as_deref()))
}

fn stamp(cli: &Cli) -> String {
    let host = match cli.kind {
        Kind::Docker => Some(address::docker_host(&cli.address)),
        _ => cli.address.get("CONTAINER_HOST").cloned(),
    };
    let file = |path: &Path| {
        let found = path.metadata().ok()?;
        Some((found.ino(), found.len(), found.modified().ok()?))
    };
    let socket = host.as_deref().and_then(address::socket).and_then(file);
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let uid = rustix::process::geteuid();
    let all = (file(&cli.program), host, socket, boot, uid);
    digest(format!("{all:?}"), 32)
}

fn place(cli: &Cli) -> Option<PathBuf> {
    let name = digest(format!("{:?} {:?}", cli.program, cli.address), 32);
    Some(Folders::of_user().ok()?.cache.join("engines").join(name))
}

fn recall(cli: &Cli) -> Option<Note> {
    versioned::load(&place(cli)?).or_log("recall what the engine is")?
}

fn remember(cli: &Cli, note: &Note) -> Result<(), cofferdam_store::StoreError> {
    if let Some(file) = place(cli) {
        make_private(&file.with_file_name(""))?;
        files::replace_cache(&file, &versioned::encode(note)?)?;
    }
    Ok(())
}
