//! The command line of Apple's `container`, written from its reference. It has never run against
//! the real one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cofferdam_spec::Content;
use cofferdam_wire::{GUEST_PATH, Transport};
use serde::Deserialize;

use super::container::{Container, STATE_LABEL};
use crate::error::EngineError;
use crate::kind::Kind;

#[derive(Deserialize)]
struct Listed {
    configuration: Configuration,
}

#[derive(Deserialize)]
struct Configuration {
    id: String,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

/// It has no option against new privileges. The guest forbids them for each command.
pub(super) fn run_args(container: &Container<'_>, name: &str) -> Result<Vec<String>, EngineError> {
    let (spec, limits) = (container.spec, &container.spec.limits);
    let asked = [
        ("--gpus", limits.gpus.is_some()),
        ("--device", !limits.devices.is_empty()),
    ];
    if let Some((what, _)) = asked.into_iter().find(|(_, asked)| *asked) {
        return Err(lacks(what.into()));
    }
    let mut args = vec!["run".to_owned()];
    if container.transport == Transport::Stdio {
        args.push("--interactive".into());
    }
    args.push("--rm".into());
    let mut option = |flag: &str, value: &str| args.extend([flag.to_owned(), value.to_owned()]);
    option("--name", name);
    option("--progress", "none");
    if !spec.networked {
        option("--network", "none");
    }
    option("--user", "0:0");
    option("--workdir", "/");
    option("--cap-drop", "ALL");
    for capability in &container.capabilities {
        option("--cap-add", capability);
    }
    for label in &container.labels {
        option("--label", label);
    }
    for mount in &container.mounts {
        let target = plain(&mount.target)?;
        match &mount.content {
            // `--mount` takes no single file.
            Content::Bind { source, read_only } => {
                let mode = if *read_only { ":ro" } else { "" };
                option("--volume", &format!("{}:{target}{mode}", plain(source)?));
            }
            Content::Hide => option("--tmpfs", target),
            Content::Volume { .. } | Content::Tmpfs { .. } => {
                return Err(lacks(format!("the volume at {target}")));
            }
        }
    }
    option("--entrypoint", GUEST_PATH);
    option("--ulimit", &format!("nproc={}", limits.most_processes()));
    let sizes = [
        ("--memory", &container.machine.memory_limit(limits)),
        (
            "--cpus",
            &limits.cpus.as_deref().map(whole_cpus).transpose()?,
        ),
        ("--shm-size", &limits.shm_size),
        ("--runtime", &limits.oci_runtime),
    ];
    for (flag, value) in sizes {
        if let Some(value) = value {
            option(flag, value);
        }
    }
    args.extend(limits.engine_args.iter().cloned());
    args.extend([spec.image.clone(), container.transport.name().into()]);
    Ok(args)
}

fn whole_cpus(count: &str) -> Result<String, EngineError> {
    match count.split_once('.').unwrap_or((count, "")) {
        (whole, fraction) if fraction.bytes().all(|digit| digit == b'0') => Ok(whole.into()),
        _ => Err(lacks(format!(
            "--cpus {count}, which is not a whole number"
        ))),
    }
}

/// Its options have no quoting.
fn plain(path: &Path) -> Result<&str, EngineError> {
    let text = path.to_str().ok_or_else(|| EngineError::Unmountable {
        path: path.to_owned(),
    })?;
    if text.contains(':') {
        Err(lacks(format!("the path {text}, which holds a colon")))
    } else {
        Ok(text)
    }
}

fn lacks(what: String) -> EngineError {
    EngineError::Lacks {
        kind: Kind::Apple,
        what,
    }
}

pub(super) fn read_list(json: &str) -> Result<Vec<(String, PathBuf)>, EngineError> {
    let listed: Vec<Listed> = serde_json::from_str(json).map_err(|error| EngineError::Failed {
        kind: Kind::Apple,
        verb: "list".into(),
        stderr: error.to_string(),
    })?;
    let ours = |Listed {
                    configuration: mut it,
                }| Some((it.id, it.labels.remove(STATE_LABEL)?.into()));
    Ok(listed.into_iter().filter_map(ours).collect())
}
