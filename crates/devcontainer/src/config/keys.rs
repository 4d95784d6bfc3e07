//! Finds the keys that the specification does not have.

use super::Document;

const TOP: &str = "$schema appPort build capAdd containerEnv containerUser context customizations devPort \
    dockerComposeFile dockerFile extensions features forwardPorts hostRequirements image init \
    initializeCommand mounts name onCreateCommand otherPortsAttributes overrideCommand \
    overrideFeatureInstallOrder portsAttributes postAttachCommand postCreateCommand postStartCommand \
    privileged remoteEnv remoteUser runArgs runServices secrets securityOpt service settings shutdownAction \
    updateContentCommand updateRemoteUserUID userEnvProbe waitFor workspaceFolder workspaceMount";

pub(super) const IN_LABEL: &str = "capAdd containerEnv containerUser customizations forwardPorts \
    hostRequirements init mounts onCreateCommand otherPortsAttributes overrideCommand portsAttributes \
    postAttachCommand postCreateCommand postStartCommand privileged remoteEnv remoteUser securityOpt \
    shutdownAction updateContentCommand updateRemoteUserUID userEnvProbe waitFor";

const OBJECTS: [(&[&str], &str); 4] = [
    (&[], TOP),
    (&["build"], "args cacheFrom context dockerfile options target"),
    (&["hostRequirements"], "cpus gpu memory storage"),
    (&["customizations", "cofferdam"], "allow sudo"),
];

/// Each warning costs a search of the file.
const MAX_WARNINGS: usize = 20;

pub(super) fn warnings(document: &Document) -> Vec<String> {
    let unknown = OBJECTS.into_iter().flat_map(|(path, known)| {
        let object = path.iter().fold(document.value(), |value, key| &value[key]).as_object();
        let keys = object.into_iter().flat_map(|object| object.keys());
        keys.filter(move |key| !known.split(' ').any(|name| name == *key)).map(move |key| (path, key, known))
    });
    let describe = |(path, key, known): (&[&str], &String, &str)| {
        let position = document.locate(&[path, &[key]].concat());
        let suggestion = nearest(key, known).map(|name| format!("; did you mean `{name}`?"));
        format!("{position}: unknown property `{key}`{}", suggestion.unwrap_or_default())
    };
    let mut warnings: Vec<String> = unknown.clone().take(MAX_WARNINGS).map(describe).collect();
    if let more @ 1.. = unknown.count() - warnings.len() {
        warnings.push(format!("{}: {more} more unknown properties", document.path().display()));
    }
    warnings
}

fn nearest<'a>(key: &str, known: &'a str) -> Option<&'a str> {
    let distance = |name: &str| strsim::osa_distance(&key.to_lowercase(), &name.to_lowercase());
    known.split(' ').min_by_key(|name| distance(name)).filter(|name| distance(name) <= name.len().div_ceil(4))
}
