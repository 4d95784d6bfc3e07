//! `devcontainer-feature.json`.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::config::{ConfigError, Document, option_text};

pub const METADATA_FILE: &str = "devcontainer-feature.json";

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
    pub deprecated: bool,
    pub legacy_ids: Vec<String>,
    pub options: IndexMap<String, OptionSpec>,
    /// In written order, since a value may name an earlier variable.
    pub container_env: IndexMap<String, String>,
    pub installs_after: Vec<String>,
    /// Each reference, with its options as written.
    pub depends_on: Map<String, Value>,
    /// The whole file as written, unknown fields included.
    pub document: Document,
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

/// `null` counts as absent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    id: Option<String>,
    version: Option<String>,
    deprecated: Option<bool>,
    legacy_ids: Option<Vec<String>>,
    options: Option<IndexMap<String, OptionSpec>>,
    container_env: Option<Map<String, Value>>,
    installs_after: Option<Vec<String>>,
    depends_on: Option<Map<String, Value>>,
}

impl Metadata {
    pub fn parse(document: Document) -> Result<Self, ConfigError> {
        let written: Written = document.read()?;
        let invalid =
            |keys: &[&str], why: &str| document.error(keys, format!("`{}`: {why}", keys.join(".")));
        let id = written.id.unwrap_or_default();
        if id.is_empty()
            || !id
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        {
            return Err(invalid(
                &["id"],
                "every Feature needs one, made of letters, digits, `-`, `_` and `.`",
            ));
        }
        let options = written.options.unwrap_or_default();
        for (name, spec) in &options {
            if spec
                .default
                .as_ref()
                .is_some_and(|default| option_text(default).is_none())
            {
                return Err(invalid(
                    &["options", name],
                    "the default must be a string or a boolean",
                ));
            }
        }
        let mut container_env = IndexMap::new();
        for (name, value) in written.container_env.unwrap_or_default() {
            let text = option_text(&value);
            let text = text
                .ok_or_else(|| invalid(&["containerEnv", &name], "the value must be a string"))?;
            container_env.insert(name, text);
        }
        Ok(Self {
            id,
            version: written.version,
            deprecated: written.deprecated.unwrap_or_default(),
            legacy_ids: written.legacy_ids.unwrap_or_default(),
            options,
            container_env,
            installs_after: written.installs_after.unwrap_or_default(),
            depends_on: written.depends_on.unwrap_or_default(),
            document,
        })
    }

    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.document.value().as_object().into_iter().flatten()
    }

    pub fn run_time_fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.fields()
            .filter(|(name, _)| RUN_TIME_FIELDS.contains(&name.as_str()))
    }

    pub fn unknown_fields(&self) -> impl Iterator<Item = &String> {
        self.fields().map(|(name, _)| name).filter(|name| {
            !BUILD_FIELDS
                .iter()
                .chain(&RUN_TIME_FIELDS)
                .any(|known| known == name)
        })
    }

    /// This Feature's entry in the `devcontainer.metadata` label.
    pub fn label_entry(&self, id: &str) -> Value {
        let fields = self
            .run_time_fields()
            .map(|(name, value)| (name.clone(), value.clone()));
        Value::Object(
            [("id".to_owned(), id.into())]
                .into_iter()
                .chain(fields)
                .collect(),
        )
    }
}

#[cfg(test)]
impl Metadata {
    pub(super) fn sample(text: &str) -> Result<Self, ConfigError> {
        Self::parse(Document::parse("f".into(), text.as_bytes())?)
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
        let metadata = Metadata::sample(text).unwrap();
        assert_eq!(
            metadata.container_env.keys().collect::<Vec<_>>(),
            ["Z", "A"]
        );
        assert_eq!(
            metadata.label_entry("./a"),
            json!({"id": "./a", "privileged": true})
        );
        assert_eq!(metadata.unknown_fields().collect::<Vec<_>>(), ["Mounts"]);
    }

    #[test]
    fn a_fault_is_named_with_its_place() {
        for (text, expected) in [
            ("{\n\"id\": \"a\"\n\"name\": \"b\"}", "f:2:"),
            ("", "expected an object"),
            ("{}", "`id`"),
            (r#"{"id": "../a"}"#, "`id`"),
            (
                r#"{"id": "a", "options": {"x": {"type": "int"}}}"#,
                "options.x",
            ),
            (
                r#"{"id": "a", "options": {"x": {"type": "string", "default": {}}}}"#,
                "`options.x`",
            ),
            (
                r#"{"id": "a", "containerEnv": {"X": {}}}"#,
                "`containerEnv.X`",
            ),
            (r#"{"id": "a", "installsAfter": "b"}"#, "installsAfter"),
            (r#"{"id": "a", "name": "\u0000"}"#, "NUL"),
        ] {
            let message = Metadata::sample(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }

    #[test]
    fn a_number_reads_the_same_as_a_default_and_as_a_given_value() {
        let text = r#"{"id": "a", "options": {"x": {"type": "string", "default": 3.0}}}"#;
        let default = Metadata::sample(text).unwrap().options["x"]
            .default
            .clone()
            .unwrap();
        assert_eq!(option_text(&default).unwrap(), "3");
    }
}
