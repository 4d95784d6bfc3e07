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

/// As [`merge`], but lists are joined too.
pub(crate) fn join(document: &mut Document, more: &Document) {
    for (name, more) in more {
        match (document.get_mut(name), more) {
            (Some(Value::Object(table)), Value::Object(more)) => join(table, more),
            (Some(Value::Array(items)), Value::Array(more)) => items.extend(more.clone()),
            _ => drop(document.insert(name.clone(), more.clone())),
        }
    }
}

pub(crate) fn find<'a>(document: &'a Document, keys: &[impl AsRef<str>]) -> Option<&'a Value> {
    let (first, rest) = keys.split_first()?;
    rest.iter()
        .try_fold(document.get(first.as_ref())?, |value, key| {
            value.get(key.as_ref())
        })
}

/// A document that holds only `value`, under these keys.
pub(crate) fn nest(keys: &[impl AsRef<str>], value: Value) -> Document {
    let wrap = |value, key: &str| Value::Object(Document::from_iter([(key.to_owned(), value)]));
    match keys.iter().map(AsRef::as_ref).rfold(value, wrap) {
        Value::Object(document) => document,
        _ => Document::new(),
    }
}

/// The settings of these names, such as `a.b`. `*` is any key.
pub(crate) fn pick(document: &Document, names: &[String]) -> Document {
    let mut picked = Document::new();
    for name in names {
        merge(&mut picked, &pick_one(document, name));
    }
    picked
}

fn pick_one(document: &Document, name: &str) -> Document {
    let (first, rest) = name.split_once('.').unwrap_or((name, ""));
    let matching = document
        .iter()
        .filter(|(key, _)| first == "*" || *key == first);
    let below = |(key, value): (&String, &Value)| match rest {
        "" => Some((key.clone(), value.clone())),
        _ => Some(pick_one(value.as_object()?, rest))
            .filter(|it| !it.is_empty())
            .map(|it| (key.clone(), it.into())),
    };
    matching.filter_map(below).collect()
}

/// Visits each string, with the name of the member that holds it.
pub(crate) fn each_string(
    name: &str,
    value: &mut Value,
    visit: &mut impl FnMut(&str, &mut String),
) {
    match value {
        Value::String(text) => visit(name, text),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| each_string(name, item, visit)),
        Value::Object(table) => table
            .iter_mut()
            .for_each(|(name, value)| each_string(name, value, visit)),
        _ => {}
    }
}

/// Applies `change` to every name and string. An item that names one of `lists` gives way to its items.
pub(crate) fn map_text(
    document: &Document,
    change: &impl Fn(&str) -> String,
    lists: &[(&str, Vec<Value>)],
) -> Document {
    document
        .iter()
        .map(|(name, value)| (change(name), map_value(value, change, lists)))
        .collect()
}

fn map_value(
    value: &Value,
    change: &impl Fn(&str) -> String,
    lists: &[(&str, Vec<Value>)],
) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => {
            let spread = |item: &Value| match lists.iter().find(|(name, _)| item == name) {
                Some((_, list)) => list.clone(),
                None => vec![map_value(item, change, lists)],
            };
            items.iter().flat_map(spread).collect()
        }
        Value::Object(table) => map_text(table, change, lists).into(),
        other => other.clone(),
    }
}
