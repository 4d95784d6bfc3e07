//! The properties that a configuration, a Feature and an image's label have in common.

use indexmap::IndexMap;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::Mount;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub privileged: bool,
    pub cap_add: Vec<String>,
    pub security_opt: Vec<String>,
    pub entrypoint: Option<String>,
    pub mounts: Vec<Mount>,
    pub container_env: IndexMap<String, Scalar>,
    /// `None` unsets the variable.
    pub remote_env: IndexMap<String, Option<Scalar>>,
    pub container_user: Option<String>,
    pub remote_user: Option<String>,
    pub user_env_probe: Option<Probe>,
    pub wait_for: Option<String>,
    pub override_command: Option<bool>,
    #[serde(rename = "updateRemoteUserUID")]
    pub update_remote_user_uid: Option<bool>,
    pub forward_ports: Vec<Port>,
    pub host_requirements: Map<String, Value>,
    pub(super) customizations: Customizations,
    on_create_command: Option<Lifecycle>,
    update_content_command: Option<Lifecycle>,
    post_create_command: Option<Lifecycle>,
    post_start_command: Option<Lifecycle>,
    post_attach_command: Option<Lifecycle>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Customizations {
    pub(super) cofferdam: Settings,
}

/// `customizations.cofferdam`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub allow: Vec<String>,
    pub sudo: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hook {
    OnCreate,
    UpdateContent,
    PostCreate,
    PostStart,
    PostAttach,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Probe {
    None,
    LoginShell,
    InteractiveShell,
    #[default]
    LoginInteractiveShell,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a string, an array of strings, or an object of up to 32 of those"
)]
pub enum Lifecycle {
    One(Command),
    Parallel(#[serde(deserialize_with = "few_commands")] IndexMap<String, Command>),
}

/// They run side by side, and each costs the host threads and descriptors.
fn few_commands<'de, D: Deserializer<'de>>(from: D) -> Result<IndexMap<String, Command>, D::Error> {
    let named = IndexMap::deserialize(from)?;
    if named.len() > 32 {
        return Err(D::Error::custom("too many commands"));
    }
    Ok(named)
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Command {
    Shell(String),
    Argv(Vec<String>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a port from 0 to 65535, or a string")]
pub enum Port {
    Number(u16),
    Text(String),
}

#[derive(Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "expected one value of the property's type, or an array of them"
)]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

/// A string, or a number or boolean written where a string is meant.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Scalar(pub String);

impl Metadata {
    pub fn hook(&self, hook: Hook) -> Option<&Lifecycle> {
        match hook {
            Hook::OnCreate => self.on_create_command.as_ref(),
            Hook::UpdateContent => self.update_content_command.as_ref(),
            Hook::PostCreate => self.post_create_command.as_ref(),
            Hook::PostStart => self.post_start_command.as_ref(),
            Hook::PostAttach => self.post_attach_command.as_ref(),
        }
    }
}

impl Hook {
    /// In the order in which they run.
    pub const ALL: [Self; 5] = [
        Self::OnCreate,
        Self::UpdateContent,
        Self::PostCreate,
        Self::PostStart,
        Self::PostAttach,
    ];

    pub fn property(self) -> &'static str {
        match self {
            Self::OnCreate => "onCreateCommand",
            Self::UpdateContent => "updateContentCommand",
            Self::PostCreate => "postCreateCommand",
            Self::PostStart => "postStartCommand",
            Self::PostAttach => "postAttachCommand",
        }
    }
}

impl Lifecycle {
    /// The argv of each command that is not empty. They run side by side.
    pub fn commands(&self) -> Vec<Vec<String>> {
        let commands = match self {
            Self::One(command) => vec![command],
            Self::Parallel(named) => named.values().collect(),
        };
        let argv = |command: &Command| match command {
            Command::Shell(text) if text.trim().is_empty() => Vec::new(),
            Command::Shell(text) => vec!["/bin/sh".to_owned(), "-c".to_owned(), text.clone()],
            Command::Argv(argv) => argv.clone(),
        };
        commands
            .into_iter()
            .map(argv)
            .filter(|argv| !argv.is_empty())
            .collect()
    }
}

impl<T> From<OneOrMany<T>> for Vec<T> {
    fn from(written: OneOrMany<T>) -> Self {
        match written {
            OneOrMany::One(one) => vec![one],
            OneOrMany::Many(many) => many,
        }
    }
}

/// A JSON value as a script sees it. An object or `null` has no such form.
pub fn option_text(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => Some(
            items
                .iter()
                .map(option_text)
                .collect::<Option<Vec<_>>>()?
                .join(","),
        ),
        value => Scalar::try_from(value.clone()).ok().map(|scalar| scalar.0),
    }
}

impl TryFrom<Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) if text.contains('\0') => {
                Err("a value cannot hold a NUL character")
            }
            Value::String(text) => Ok(Self(text)),
            Value::Bool(flag) => Ok(Self(flag.to_string())),
            // As JavaScript prints it, so 1.0 is "1".
            Value::Number(number) => Ok(Self(match number.as_f64() {
                Some(float) if number.is_f64() => float.to_string(),
                _ => number.to_string(),
            })),
            _ => Err("expected a string"),
        }
    }
}
