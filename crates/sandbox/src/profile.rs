//! Agents as data: one TOML file each.

use std::collections::BTreeMap;

use cofferdam_diagnostic::Diagnose;
use include_dir::{Dir, include_dir};
use serde::Deserialize;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../agents");

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub program: String,
    /// The flags that turn its prompts off. They go before the user's arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// The Feature that installs it, written as for `--feature`.
    pub feature: String,
    /// The option of that Feature which `--agent-version` sets.
    pub version_option: String,
    /// Its API hosts, which the allowlist always holds.
    #[serde(default)]
    pub hosts: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error("there is no agent named `{name}`")]
    Unknown { name: String },
    #[error("the profile of `{name}` is invalid: {source}")]
    Invalid { name: String, source: Box<toml::de::Error> },
}

impl Profile {
    pub fn named(name: &str) -> Result<Self, ProfileError> {
        let file = BUILT_IN
            .get_file(format!("{name}.toml"))
            .ok_or_else(|| ProfileError::Unknown { name: name.to_owned() })?;
        toml::from_slice(file.contents())
            .map_err(|source| ProfileError::Invalid { name: name.to_owned(), source: Box::new(source) })
    }
}

fn built_in_names() -> Vec<&'static str> {
    BUILT_IN.files().filter_map(|file| file.path().file_stem()?.to_str()).collect()
}

impl Diagnose for ProfileError {
    fn code(&self) -> &'static str {
        match self {
            Self::Unknown { .. } => "unknown_agent",
            Self::Invalid { .. } => "invalid_profile",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::Unknown { name } => format!(
                "choose one of {}, or run any program with `cofferdam run -- {name}`",
                built_in_names().join(", ")
            ),
            Self::Invalid { .. } => "correct the profile's file".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_profile_parses() {
        let names = built_in_names();
        assert!(names.contains(&"claude"));
        for name in names {
            assert_eq!(Profile::named(name).unwrap().program, name);
        }
    }
}
