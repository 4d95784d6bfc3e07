//! Finds the keys that have no effect: those that the specification lacks, and those written twice.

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
    (
        &["build"],
        "args cacheFrom context dockerfile options target",
    ),
    (&["hostRequirements"], "cpus gpu memory storage"),
    (&["customizations", "cofferdam"], "allow sudo"),
];

const WRITTEN_ONCE: [&[&str]; 5] = [
    &[],
    &["build"],
    &["features"],
    &["containerEnv"],
    &["remoteEnv"],
];

/// Each warning costs a search of the file.
pub(super) const MAX_WARNINGS: usize = 20;

pub(super) fn warnings(document: &Document) -> Vec<String> {
    let unknown = OBJECTS.into_iter().flat_map(|(path, known)| {
        let object = path
            .iter()
            .fold(document.value(), |value, key| &value[key])
            .as_object();
        let keys = object.into_iter().flat_map(|object| object.keys());
        keys.filter(move |key| !known.split(' ').any(|name| name == *key))
            .map(move |key| (path, key, known))
    });
    let describe = |(path, key, known): (&[&str], &String, &str)| {
        let position = document.locate(&[path, &[key]].concat());
        let suggestion = nearest(key, known).map(|name| format!("; did you mean `{name}`?"));
        format!(
            "{position}: unknown property `{key}`{}",
            suggestion.unwrap_or_default()
        )
    };
    let mut warnings: Vec<String> = unknown.clone().take(MAX_WARNINGS).map(describe).collect();
    if let more @ 1.. = unknown.count() - warnings.len() {
        warnings.push(format!(
            "{}: {more} more unknown properties",
            document.path().display()
        ));
    }
    let replaced = WRITTEN_ONCE
        .into_iter()
        .flat_map(|path| document.replaced_keys(path));
    warnings.extend(
        replaced.map(|(key, position)| format!("{position}: a later `{key}` replaces this one")),
    );
    warnings
}

fn nearest<'a>(key: &str, known: &'a str) -> Option<&'a str> {
    let distance = |name: &str| strsim::osa_distance(&key.to_lowercase(), &name.to_lowercase());
    let comparable = known.split(' ').filter(|name| key.len() <= 2 * name.len());
    comparable
        .min_by_key(|name| distance(name))
        .filter(|name| distance(name) <= name.len().div_ceil(4))
}
