//! The command line of Apple's `container`, written from its reference. It has never run against the real one.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::{Container, Engine, EngineError, Kind, Mount};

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
pub(crate) fn run_args(container: &Container, name: &str) -> Result<Vec<String>, EngineError> {
    let limits = &container.limits;
    let asked = [("--gpus", limits.gpus.is_some()), ("--device", !limits.devices.is_empty())];
    if let Some((what, _)) = asked.into_iter().find(|(_, asked)| *asked) {
        return Err(lacks(what.into()));
    }
    let mut args = vec!["run".to_owned()];
    args.extend(container.stdin.then(|| "--interactive".into()));
    args.extend(container.remove_on_exit.then(|| "--rm".into()));
    let mut option = |flag: &str, value: &str| args.extend([flag.to_owned(), value.to_owned()]);
    option("--name", name);
    option("--progress", "none");
    if !container.networked {
        option("--network", "none");
    }
    option("--user", "0:0");
    option("--workdir", "/");
    option("--cap-drop", "ALL");
    container.capabilities.iter().for_each(|capability| option("--cap-add", capability));
    container.labels.iter().for_each(|(key, value)| option("--label", &format!("{key}={value}")));
    for mount in &container.mounts {
        match mount {
            // `--mount` takes no single file.
            Mount::Bind { source, target, read_only } => {
                let mode = if *read_only { ":ro" } else { "" };
                option("--volume", &format!("{}:{}{mode}", plain(source)?, plain(target)?));
            }
            Mount::Hide { target } => option("--tmpfs", plain(target)?),
        }
    }
    option("--entrypoint", container.entrypoint);
    option("--ulimit", &format!("nproc={}", limits.most_processes()));
    let sizes = [
        ("--memory", &limits.memory),
        ("--cpus", &limits.cpus),
        ("--shm-size", &limits.shm_size),
        ("--runtime", &limits.runtime),
    ];
    sizes.into_iter().for_each(|(flag, value)| value.iter().for_each(|value| option(flag, value)));
    args.extend(limits.engine_args.iter().chain([&container.image]).chain(&container.args).cloned());
    Ok(args)
}

/// Its options have no quoting.
fn plain(path: &Path) -> Result<&str, EngineError> {
    let text = path.to_str().ok_or_else(|| EngineError::Unmountable { path: path.to_owned() })?;
    if text.contains(':') { Err(lacks(format!("the path {text}, which holds a colon"))) } else { Ok(text) }
}

fn lacks(what: String) -> EngineError {
    EngineError::Lacks { kind: Kind::Apple, what }
}

/// It runs an image by name alone.
pub(crate) fn image_to_run(engine: &Engine, reference: &str) -> Result<String, EngineError> {
    engine.call(["image", "inspect", "--", reference]).map(|_| reference.to_owned())
}

pub(crate) fn labelled_containers(
    engine: &Engine,
    label: &str,
) -> Result<Vec<(String, String)>, EngineError> {
    let listed: Vec<Listed> =
        serde_json::from_str(&engine.call(["list", "--all", "--format", "json"])?).map_err(|error| {
            EngineError::Failed { kind: Kind::Apple, verb: "list".into(), stderr: error.to_string() }
        })?;
    let labelled =
        |Listed { configuration: Configuration { id, mut labels } }| Some((id, labels.remove(label)?));
    Ok(listed.into_iter().filter_map(labelled).collect())
}
