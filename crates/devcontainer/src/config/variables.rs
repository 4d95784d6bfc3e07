//! `${…}` in a configuration's values. Names that the specification lacks stay as written, for a
//! shell.

use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// Since a configuration can repeat it thousands of times.
const MAX_FOLDER_BYTES: usize = 1024;

#[derive(Debug, thiserror::Error)]
#[error("`workspaceFolder` is longer than {MAX_FOLDER_BYTES} bytes, as written or expanded")]
pub struct LongFolder;

#[derive(Debug, Clone)]
pub struct Variables {
    local_folder: String,
    container_folder: String,
    written_length: usize,
    id: String,
}

impl Variables {
    /// `container_folder` may itself hold variables.
    pub fn new(config_file: &Path, local_folder: &Path, container_folder: &str) -> Self {
        let local_folder = local_folder.to_string_lossy().into_owned();
        let id = devcontainer_id(&config_file.to_string_lossy(), &local_folder);
        let mut variables = Self {
            local_folder,
            container_folder: String::new(),
            written_length: container_folder.len(),
            id,
        };
        variables.container_folder = variables.expand(container_folder);
        variables
    }

    /// For a `container_folder` that a project has written.
    pub fn check_folder(&self) -> Result<(), LongFolder> {
        (self.container_folder.len().max(self.written_length) <= MAX_FOLDER_BYTES)
            .then_some(())
            .ok_or(LongFolder)
    }

    pub fn container_folder(&self) -> &str {
        &self.container_folder
    }

    /// The value of `${devcontainerId}`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Expands as if the host had no variables, so each `localEnv` gives its default.
    pub fn expand(&self, text: &str) -> String {
        self.expand_with(text, &|_| None)
    }

    pub fn expand_with(&self, text: &str, host: &dyn Fn(&str) -> Option<String>) -> String {
        let basename = |path: &str| {
            path.trim_end_matches('/')
                .rsplit('/')
                .next()
                .map(str::to_owned)
        };
        replace(text, |name, argument, default| match (name, argument) {
            ("localEnv" | "env", Some(variable)) => {
                Some(host(variable).unwrap_or_else(|| default.to_owned()))
            }
            ("localWorkspaceFolder", _) => Some(self.local_folder.clone()),
            ("localWorkspaceFolderBasename", _) => basename(&self.local_folder),
            ("containerWorkspaceFolder", _) => Some(self.container_folder.clone()),
            ("containerWorkspaceFolderBasename", _) => basename(&self.container_folder),
            ("devcontainerId", _) => Some(self.id.clone()),
            _ => None,
        })
    }

    /// [`Self::expand`] on every string but the keys.
    pub fn expand_json(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.expand(text).into(),
            Value::Array(items) => items.iter().map(|item| self.expand_json(item)).collect(),
            Value::Object(map) => map
                .iter()
                .map(|(key, item)| (key.clone(), self.expand_json(item)))
                .collect(),
            other => other.clone(),
        }
    }
}

/// The names of the host's variables that the text reads.
pub fn host_variables(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    replace(text, |name, argument, _| {
        names.extend(
            argument
                .filter(|_| matches!(name, "localEnv" | "env"))
                .map(str::to_owned),
        );
        None
    });
    names
}

pub fn expand_container_env(text: &str, container: &dyn Fn(&str) -> Option<String>) -> String {
    replace(text, |name, argument, default| {
        let variable = argument.filter(|_| name == "containerEnv")?;
        Some(container(variable).unwrap_or_else(|| default.to_owned()))
    })
}

/// One pass over each `${name[:argument[:default]]}`. What is put in is not read again.
fn replace(
    text: &str,
    mut value: impl FnMut(&str, Option<&str>, &str) -> Option<String>,
) -> String {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((inside, after)) = opened.split_once('}')
    {
        let mut parts = inside.splitn(3, ':');
        let found = value(
            parts.next().unwrap_or(""),
            parts.next(),
            parts.next().unwrap_or(""),
        );
        expanded.push_str(before);
        expanded.push_str(&found.unwrap_or_else(|| format!("${{{inside}}}")));
        rest = after;
    }
    expanded + rest
}

/// The hash of the two labels that name a dev container, as 52 digits of base 32.
fn devcontainer_id(config_file: &str, local_folder: &str) -> String {
    let labels =
        json!({"devcontainer.config_file": config_file, "devcontainer.local_folder": local_folder});
    let hash = Sha256::digest(labels.to_string());
    let bits = hash
        .iter()
        .flat_map(|byte| (0..8).rev().map(move |place| u32::from(byte >> place & 1)));
    let padded: Vec<u32> = [0; 4].into_iter().chain(bits).collect();
    padded
        .chunks(5)
        .filter_map(|digit| char::from_digit(digit.iter().fold(0, |n, bit| n * 2 + bit), 32))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables() -> Variables {
        let config = Path::new("/w/.devcontainer/devcontainer.json");
        Variables::new(
            config,
            Path::new("/w"),
            "/in/${localWorkspaceFolderBasename}",
        )
    }

    #[test]
    fn the_id_is_the_reference_one() {
        assert_eq!(
            variables().expand("${devcontainerId}"),
            "0gn1u8u55qadm6uv071vp3trcdti1b3nvgm3pmh0k3hqn6pk3vhi"
        );
    }

    #[test]
    fn a_default_keeps_its_colons_and_applies_only_when_unset() {
        assert_eq!(
            variables().expand("${localEnv:UNSET:https://h:8/x} ${env:UNSET::0}"),
            "https://h:8/x :0"
        );
        assert_eq!(
            variables().expand_with("<${localEnv:EMPTY:d}>", &|_| Some(String::new())),
            "<>"
        );
    }

    #[test]
    fn unknown_names_and_inserted_text_are_left_alone() {
        let text = "${HOME} ${containerEnv:P} ${containerWorkspaceFolder} ${env:A} ${open";
        assert_eq!(
            variables().expand_with(text, &|_| Some("${env:B}".into())),
            "${HOME} ${containerEnv:P} /in/w ${env:B} ${open"
        );
        assert_eq!(host_variables(text), ["A"]);
    }
}
