//! A JSON file with comments, which can say where each of its values was written.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::Diagnose;
use cofferdam_store::text::without_bom;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast, parse_to_ast};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::keys::MAX_WARNINGS;
use super::limits::{self, MAX_DOCUMENT_BYTES};

/// Comments and trailing commas, and no other extension.
const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

#[derive(Debug, Clone)]
pub struct Document {
    path: PathBuf,
    text: String,
    value: Value,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    pub file: PathBuf,
    pub line: usize,
    pub column: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("{position}: {message}")]
pub struct ConfigError {
    position: Position,
    message: String,
}

impl Document {
    /// The top-level value must be an object.
    pub fn parse(path: PathBuf, bytes: &[u8]) -> Result<Self, ConfigError> {
        let refuse = |before: &str, message: &str| ConfigError {
            position: Position::after(&path, before),
            message: message.to_owned(),
        };
        if bytes.len() > MAX_DOCUMENT_BYTES {
            return Err(refuse("", "the file is larger than 1 MiB"));
        }
        if let Some(at) = bytes.iter().position(|&byte| byte == 0) {
            let why = "this is not UTF-8 text; it may have been saved as UTF-16";
            return Err(refuse(
                str::from_utf8(&bytes[..at]).unwrap_or_default(),
                why,
            ));
        }
        let text = str::from_utf8(bytes).map(without_bom).map_err(|error| {
            let before = String::from_utf8_lossy(&bytes[..error.valid_up_to()]);
            refuse(without_bom(&before), "this is not UTF-8 text")
        })?;
        let parsed = parse_to_ast(text, &CollectOptions::default(), &SYNTAX).map_err(|error| {
            refuse(
                text.get(..error.range().start).unwrap_or(text),
                &error.kind().to_string(),
            )
        })?;
        match parsed.value {
            Some(object @ ast::Value::Object(_)) => {
                limits::check(&object).map_err(|(at, why)| refuse(&text[..at], &why))?;
                Ok(Self {
                    value: object.into(),
                    text: text.to_owned(),
                    path,
                })
            }
            other => Err(refuse(
                &text[..other.map_or(0, |value| value.start())],
                "expected an object, `{ … }`",
            )),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        serde_path_to_error::deserialize(&self.value).map_err(|error| {
            let keys = error.path().iter().filter_map(|segment| match segment {
                Segment::Seq { index } => Some(index.to_string()),
                Segment::Map { key } => Some(key.clone()),
                Segment::Enum { .. } | Segment::Unknown => None,
            });
            let keys: Vec<String> = keys.collect();
            self.error(&keys.iter().map(String::as_str).collect::<Vec<_>>(), error)
        })
    }

    pub fn error(&self, keys: &[&str], message: impl Display) -> ConfigError {
        ConfigError {
            position: self.locate(keys),
            message: message.to_string(),
        }
    }

    /// Each key of the object at `keys` that a later, equal one replaces.
    pub(super) fn replaced_keys(&self, keys: &[&str]) -> Vec<(String, Position)> {
        let root = self.tree();
        let object = keys.iter().fold(
            root.as_ref().and_then(ast::Value::as_object),
            |object, key| {
                object?
                    .properties
                    .iter()
                    .rfind(|property| property.name.as_str() == *key)?
                    .value
                    .as_object()
            },
        );
        let mut later = HashSet::new();
        let properties = object
            .into_iter()
            .flat_map(|object| object.properties.iter().rev());
        let replaced = properties.filter(|property| !later.insert(property.name.as_str()));
        let place = |start: usize| Position::after(&self.path, &self.text[..start]);
        let named =
            replaced.map(|property| (property.name.as_str().to_owned(), place(property.start())));
        named.take(MAX_WARNINGS).collect()
    }

    fn tree(&self) -> Option<ast::Value<'_>> {
        parse_to_ast(&self.text, &CollectOptions::default(), &SYNTAX)
            .ok()?
            .value
    }

    /// Follows keys and array indices for as long as they exist.
    pub fn locate(&self, keys: &[&str]) -> Position {
        let root = self.tree();
        let (mut offset, mut node) = (0, root.as_ref());
        for key in keys {
            let found = match node {
                // The last of two equal keys is the one that counts.
                Some(ast::Value::Object(object)) => (object.properties.iter())
                    .rfind(|property| property.name.as_str() == *key)
                    .map(|property| (property.start(), &property.value)),
                Some(ast::Value::Array(array)) => (key.parse().ok())
                    .and_then(|index: usize| array.elements.get(index))
                    .map(|element| (element.start(), element)),
                _ => None,
            };
            let Some((start, value)) = found else { break };
            (offset, node) = (start, Some(value));
        }
        Position::after(&self.path, &self.text[..offset])
    }
}

impl Position {
    fn after(file: &Path, before: &str) -> Self {
        let line_start = before.rfind('\n').map_or(0, |index| index + 1);
        Self {
            file: file.to_owned(),
            line: before.matches('\n').count() + 1,
            column: before[line_start..].chars().count() + 1,
        }
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file.display(), self.line, self.column)
    }
}

impl ConfigError {
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// Without the position.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl Diagnose for ConfigError {
    fn code(&self) -> &'static str {
        "config_invalid"
    }

    fn hint(&self) -> String {
        "correct the file at that place; it is UTF-8 JSON, with comments and trailing commas allowed".into()
    }

    fn details(&self) -> Vec<(&'static str, Value)> {
        let Position { file, line, column } = &self.position;
        vec![
            ("file", file.to_string_lossy().into()),
            ("line", (*line).into()),
            ("column", (*column).into()),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(bytes: &[u8]) -> Result<Value, String> {
        Document::parse("f".into(), bytes)
            .map(|document| document.value)
            .map_err(|error| error.to_string())
    }

    #[test]
    fn comments_commas_a_bom_and_crlf_change_nothing() {
        let saved = "\u{feff}// c\r\n{\r\n\"a\": 0, /* d */ \"a\": [1,],\r\n}\r\n";
        assert_eq!(
            parse(saved.as_bytes()).unwrap(),
            serde_json::json!({"a": [1]})
        );
    }

    #[test]
    fn bad_files_are_refused_at_their_fault() {
        let deep = format!("{{\"a\":{}", "[".repeat(100_000));
        let cases: [(&[u8], &str); 6] = [
            ("{\n\"é\": 1 \"b\": 2}".as_bytes(), "f:2:"),
            (b"{\n \"a\": \"\xe9\"}", "f:2:8: this is not UTF-8"),
            (b"", "f:1:1: expected an object"),
            (b"\n []", "f:2:2: expected an object"),
            (deep.as_bytes(), "f:1:"),
            (
                &vec![b' '; MAX_DOCUMENT_BYTES + 1],
                "f:1:1: the file is larger",
            ),
        ];
        for (bytes, start) in cases {
            let error = parse(bytes).unwrap_err();
            assert!(error.starts_with(start), "{error}");
        }
    }
}
