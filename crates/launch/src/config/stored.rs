//! The table `[run]`. Its keys and its schema come from the definition of the flags.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use clap::{Arg, ArgAction};
use serde::Deserialize;
use serde_json::json;
use toml::Value;

use crate::flags::{RunFlags, definition};

/// Every verb has this option, so it is not among those of `run`.
pub(super) const ENGINE: &str = "engine";
/// These speak of one run.
const NOT_KEPT: [&str; 8] = [
    "as",
    "env-listed",
    "name",
    "no-cache",
    "no-defaults",
    "refresh",
    "worktree",
    "write-lockfile",
];
const ELSEWHERE: [(&str, &str); 10] = [
    ("allow", "network.allow"),
    ("allow-read", "network.allow_read"),
    ("deny", "network.deny"),
    ("hide", "worktree.hide"),
    ("net", "network.mode"),
    ("notify", "notify"),
    ("publish", "network.publish"),
    ("secret", "network.secrets"),
    ("show", "worktree.show"),
    ("transport", "transport"),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Switch,
    One,
    List,
}

/// Values by their options' long names. A switch has `true` or `false`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "toml::Table")]
pub(super) struct RunTable(pub(super) BTreeMap<String, Vec<String>>);

pub(super) fn option(name: &str) -> Option<&'static Arg> {
    definition::<RunFlags>()
        .get_arguments()
        .find(|it| it.get_long() == Some(name))
}

pub(super) fn kind(name: &str) -> Kind {
    match option(name).map(Arg::get_action) {
        Some(ArgAction::SetTrue) => Kind::Switch,
        Some(ArgAction::Append) => Kind::List,
        _ => Kind::One,
    }
}

/// The dotted key that stores an option, if any does.
pub(super) fn key(name: &str) -> Option<String> {
    let elsewhere = ELSEWHERE
        .iter()
        .find(|(it, _)| *it == name)
        .map(|(_, key)| (*key).to_owned());
    let is_kept = name == ENGINE || (option(name).is_some() && !NOT_KEPT.contains(&name));
    elsewhere.or(is_kept.then(|| format!("run.{name}")))
}

/// Where a value has a path of the host. Only its start is exact.
pub(super) fn path_in(name: &str, value: &str) -> Option<Range<usize>> {
    let form = option(name)?.get_value_names()?.first()?.as_str();
    let first = value.split([':', ' ', ',']).next()?;
    let start = match form {
        "ID[=FILE]" => value.find('=')? + 1,
        _ if ["FILE", "DIR"].contains(&form) || form.starts_with("PATH") => 0,
        _ if form.starts_with("'PROGRAM") && first.contains('/') => 0,
        _ if name == "feature" && value.starts_with(['.', '/', '~']) => 0,
        _ => return None,
    };
    Some(start..value.len())
}

impl TryFrom<toml::Table> for RunTable {
    type Error = String;

    fn try_from(table: toml::Table) -> Result<Self, String> {
        let mut all = BTreeMap::new();
        for (spelt, value) in table {
            let name = spelt.replace('_', "-");
            match key(&name) {
                Some(key) if key.starts_with("run.") => {}
                Some(key) => return Err(format!("`{spelt}` is stored as `{key}`")),
                None if option(&name).is_some() => {
                    return Err(format!("`{spelt}` is for one run, and cannot be stored"));
                }
                None => return Err(format!("`{spelt}` is no option of `cofferdam run`")),
            }
            let word = |value: &Value| match value {
                Value::String(text) => Some(text.clone()),
                Value::Integer(_) | Value::Float(_) => Some(value.to_string()),
                _ => None,
            };
            let words = match (kind(&name), &value) {
                (Kind::Switch, value) => value
                    .as_bool()
                    .map(|it| vec![it.to_string()])
                    .ok_or("true or false"),
                (Kind::List, Value::Array(items)) => items
                    .iter()
                    .map(word)
                    .collect::<Option<_>>()
                    .ok_or("a list of strings"),
                (Kind::List, _) => Err("a list of strings"),
                (Kind::One, value) => word(value).map(|it| vec![it]).ok_or("a string"),
            };
            let words = words.map_err(|wanted| format!("`{spelt}` must be {wanted}"))?;
            if all.insert(name, words).is_some() {
                return Err(format!("`{spelt}` is there twice"));
            }
        }
        Ok(Self(all))
    }
}

impl schemars::JsonSchema for RunTable {
    fn schema_name() -> Cow<'static, str> {
        "RunTable".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let names = definition::<RunFlags>()
            .get_arguments()
            .filter_map(Arg::get_long);
        let kept = names
            .chain([ENGINE])
            .filter(|name| key(name).is_some_and(|it| it.starts_with("run.")));
        let property = |name: &str| {
            let help = option(name).and_then(Arg::get_help).map_or(
                "docker, podman, container or native".into(),
                ToString::to_string,
            );
            let choices = option(name)
                .map(Arg::get_possible_values)
                .unwrap_or_default();
            let word = match &choices[..] {
                [] => json!({"type": ["string", "number"]}),
                choices => json!({"enum": Vec::from_iter(choices.iter().map(|it| it.get_name()))}),
            };
            let mut schema = match kind(name) {
                Kind::Switch => json!({"type": "boolean"}),
                Kind::One => word,
                Kind::List => json!({"type": "array", "items": word}),
            };
            schema["description"] = help.into();
            (name.to_owned(), schema)
        };
        let properties = serde_json::Map::from_iter(kept.map(property));
        schemars::json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
    }
}

/// Whether two options cannot be given together.
pub(super) fn conflict(one: &str, other: &str) -> bool {
    let excludes = |one: &str, other: &str| {
        let excluded = option(one).map(|it| definition::<RunFlags>().get_arg_conflicts_with(it));
        excluded
            .into_iter()
            .flatten()
            .any(|it| it.get_long() == Some(other))
    };
    excludes(one, other) || excludes(other, one)
}
