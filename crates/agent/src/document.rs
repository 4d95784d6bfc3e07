//! Settings files, as trees that can be picked from and merged.

use std::path::Path;

use jsonc_parser::ParseOptions;
use serde_json::{Map, Value};

pub(crate) type Document = Map<String, Value>;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Format {
    Json,
    Toml,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "json" | "jsonc" => Some(Self::Json),
            "toml" => Some(Self::Toml),
            _ => None,
        }
    }

    /// A file that a user wrote, perhaps with comments. An error never quotes it, since it may hold
    /// keys.
    pub(crate) fn parse_users(self, text: &str) -> Result<Document, String> {
        match self {
            Self::Json => jsonc_parser::parse_to_serde_value::<Option<Document>>(
                text,
                &ParseOptions::default(),
            )
            .map(Option::unwrap_or_default)
            .map_err(|error| format!("line {} is not valid JSON", error.line_display())),
            Self::Toml => toml::from_str(text).map_err(|error| {
                let before = error
                    .span()
                    .and_then(|span| text.get(..span.start))
                    .unwrap_or_default();
                format!("line {} is not valid TOML", before.split('\n').count())
            }),
        }
    }

    /// A file from a sandbox. Both parsers limit the depth of nesting.
    pub(crate) fn parse_untrusted(self, bytes: &[u8]) -> Option<Document> {
        match self {
            Self::Json => serde_json::from_slice(bytes).ok(),
            Self::Toml => toml::from_slice(bytes).ok(),
        }
    }

    pub(crate) fn render(self, document: &Document) -> std::io::Result<String> {
        match self {
            Self::Json => Ok(serde_json::to_string_pretty(document)? + "\n"),
            Self::Toml => toml::to_string(document).map_err(std::io::Error::other),
        }
    }
}

/// Tables are merged, and any other value is replaced.
pub(crate) fn merge(document: &mut Document, changes: &Document) {
    for (name, change) in changes {
        match (document.get_mut(name), change) {
            (Some(Value::Object(table)), Value::Object(changes)) => merge(table, changes),
            _ => drop(document.insert(name.clone(), change.clone())),
        }
    }
}

/// Applies `change` to every name and string.
pub(crate) fn map_text(document: &Document, change: &impl Fn(&str) -> String) -> Document {
    document
        .iter()
        .map(|(name, value)| (change(name), map_value(value, change)))
        .collect()
}

fn map_value(value: &Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| map_value(item, change)).collect(),
        Value::Object(table) => map_text(table, change).into(),
        other => other.clone(),
    }
}
