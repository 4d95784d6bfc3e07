//! `devcontainer-feature.json`.

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::option_text;
use crate::jsonc::{self, SyntaxError};

/// The fields that a build acts on, or that only describe.
const BUILD_FIELDS: [&str; 14] = [
    "$schema",
    "id",
    "version",
    "name",
    "description",
    "documentationURL",
    "licenseURL",
    "keywords",
    "legacyIds",
    "deprecated",
    "options",
    "containerEnv",
    "installsAfter",
    "dependsOn",
];

/// The fields that only whoever starts the container can act on.
const RUN_TIME_FIELDS: [&str; 12] = [
    "onCreateCommand",
    "updateContentCommand",
    "postCreateCommand",
    "postStartCommand",
    "postAttachCommand",
    "init",
    "privileged",
    "capAdd",
    "securityOpt",
    "entrypoint",
    "mounts",
    "customizations",
];

#[derive(Debug, Clone)]
pub struct Metadata {
    pub id: String,
    pub version: Option<String>,
    pub legacy_ids: Vec<String>,
    pub options: IndexMap<String, OptionSpec>,
    /// In written order, since a value may name an earlier variable.
    pub container_env: IndexMap<String, String>,
    pub installs_after: Vec<String>,
    /// Each reference, with its options as written.
    pub depends_on: Map<String, Value>,
    /// The whole file as written, unknown fields included.
    pub fields: Map<String, Value>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(expecting = "an object such as {\"type\": \"string\", \"default\": \"\"}")]
pub struct OptionSpec {
    #[serde(rename = "type")]
    pub kind: OptionKind,
    pub default: Option<Value>,
    #[serde(default, rename = "enum")]
    pub allowed: Vec<Value>,
    #[serde(default)]
    pub proposals: Vec<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OptionKind {
    String,
    Boolean,
}

#[derive(Debug, thiserror::Error)]
pub enum MetadataError {
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error("it does not hold a JSON object")]
    NotAnObject,
    #[error("`{field}`: {reason}")]
    Field { field: String, reason: String },
}

impl Metadata {
    pub fn parse(text: &str) -> Result<Self, MetadataError> {
        let Value::Object(fields) = jsonc::parse(text)? else { return Err(MetadataError::NotAnObject) };
        let id: String = field(&fields, "id")?;
        if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            return Err(invalid("id", "every Feature needs one, made of letters, digits, `-`, `_` and `.`"));
        }
        Ok(Self {
            id,
            version: field(&fields, "version")?,
            legacy_ids: field(&fields, "legacyIds")?,
            options: members(&fields, "options", option_spec)?,
            container_env: members(&fields, "containerEnv", |value| {
                option_text(value).ok_or_else(|| "the value must be a string".to_owned())
            })?,
            installs_after: field(&fields, "installsAfter")?,
            depends_on: field(&fields, "dependsOn")?,
            fields,
        })
    }

    pub fn run_time_fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.fields.iter().filter(|(name, _)| RUN_TIME_FIELDS.contains(&name.as_str()))
    }

    pub fn unknown_fields(&self) -> impl Iterator<Item = &String> {
        self.fields
            .keys()
            .filter(|name| !BUILD_FIELDS.iter().chain(&RUN_TIME_FIELDS).any(|known| known == name))
    }

    /// This Feature's entry in the `devcontainer.metadata` label.
    pub fn label_entry(&self, id: &str) -> Value {
        let fields = self.run_time_fields().map(|(name, value)| (name.clone(), value.clone()));
        Value::Object([("id".to_owned(), id.into())].into_iter().chain(fields).collect())
    }

    /// Whether a reference, as in `installsAfter`, ends in this Feature's id or a former one.
    pub fn answers_to(&self, reference: &str) -> bool {
        [&self.id].into_iter().chain(&self.legacy_ids).any(|id| id.eq_ignore_ascii_case(short_id(reference)))
    }
}

/// The last part of a reference, without a tag or digest: `node` in `ghcr.io/devcontainers/features/node:1`.
pub fn short_id(reference: &str) -> &str {
    let path = reference.strip_prefix("builtin:").unwrap_or(reference).trim_end_matches('/');
    let last = path.rsplit('/').next().unwrap_or(path);
    last.split([':', '@']).next().unwrap_or(last)
}

fn invalid(field: &str, reason: impl ToString) -> MetadataError {
    MetadataError::Field { field: field.to_owned(), reason: reason.to_string() }
}

fn field<T: DeserializeOwned + Default>(fields: &Map<String, Value>, name: &str) -> Result<T, MetadataError> {
    match fields.get(name) {
        None | Some(Value::Null) => Ok(T::default()),
        Some(value) => T::deserialize(value).map_err(|error| invalid(name, error)),
    }
}

fn members<T>(
    fields: &Map<String, Value>,
    name: &str,
    read: impl Fn(&Value) -> Result<T, String>,
) -> Result<IndexMap<String, T>, MetadataError> {
    let object: Map<String, Value> = field(fields, name)?;
    let member = |(key, value): (String, Value)| match read(&value) {
        Ok(member) => Ok((key, member)),
        Err(reason) => Err(invalid(&format!("{name}.{key}"), reason)),
    };
    object.into_iter().map(member).collect()
}

fn option_spec(value: &Value) -> Result<OptionSpec, String> {
    let spec = OptionSpec::deserialize(value).map_err(|error| error.to_string())?;
    match &spec.default {
        Some(default) if option_text(default).is_none() => {
            Err("the default must be a string or a boolean".into())
        }
        _ => Ok(spec),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_saved_on_windows_keeps_its_order_and_sorts_its_fields() {
        let text = "\u{feff}{\r\n// why\r\n\"id\": \"a\", \"containerEnv\": {\"Z\": \"1\", \"A\": \"$Z\",},\r\n\
                    \"privileged\": true, \"Mounts\": []}\r\n";
        let metadata = Metadata::parse(text).unwrap();
        assert_eq!(metadata.container_env.keys().collect::<Vec<_>>(), ["Z", "A"]);
        assert_eq!(metadata.label_entry("./a"), json!({"id": "./a", "privileged": true}));
        assert_eq!(metadata.unknown_fields().collect::<Vec<_>>(), ["Mounts"]);
    }

    #[test]
    fn a_fault_is_named_with_its_place() {
        for (text, expected) in [
            ("{\n\"id\": \"a\"\n\"name\": \"b\"}", "line 2"),
            ("", "JSON object"),
            ("{}", "`id`"),
            (r#"{"id": "../a"}"#, "`id`"),
            (r#"{"id": "a", "options": {"x": {"type": "int"}}}"#, "`options.x`"),
            (r#"{"id": "a", "options": {"x": {"type": "string", "default": {}}}}"#, "`options.x`"),
            (r#"{"id": "a", "containerEnv": {"X": {}}}"#, "`containerEnv.X`"),
            (r#"{"id": "a", "installsAfter": "b"}"#, "`installsAfter`"),
        ] {
            let message = Metadata::parse(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }

    #[test]
    fn a_reference_ends_in_an_id() {
        for reference in ["go", "./go/", "builtin:go", "localhost:5000/x/go:1", "ghcr.io/x/go@sha256:00"] {
            assert_eq!(short_id(reference), "go");
        }
    }
}
