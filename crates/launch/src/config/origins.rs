//! Lists the settings that hold in a project, each with where it came from.

use std::path::Path;

use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_store::{Folders, secrecy};
use toml::{Table, Value};

use super::{Anchored, bad, read, stored};
use crate::flags::{Given, RunFlags, definition};

#[derive(Debug, serde::Serialize, schemars::JsonSchema)]
pub struct Setting {
    /// As in `config.toml`, such as `run.memory`. A list has one setting for each item.
    pub key: String,
    /// What may be a secret is left out.
    pub value: String,
    /// `global`, `project`, or a variable such as `$COFFERDAM_ENGINE`.
    pub origin: String,
}

pub fn settings(folders: &Folders, folder: &Path) -> Result<Vec<Setting>, Failure> {
    Given::<RunFlags>::default().for_run(folder, None, false)?;
    let here = Workspace::around(folder)?;
    let parsed = read(&folders.config)?.parse::<Table>();
    let mut global = parsed.map_err(|error| bad(&folders.config, error.to_string()))?;
    let projects = global
        .remove("projects")
        .and_then(|it| it.try_into::<Table>().ok());
    let mut all = Vec::new();
    add(&mut all, "", &Value::Table(global), "global");
    for (path, tables) in projects.unwrap_or_default() {
        if Anchored(path.into()).is(here.project(), folders) {
            add(&mut all, "", &tables, "project");
        }
    }
    let options = definition::<RunFlags>().get_arguments();
    let variables = options.filter_map(|it| Some((it.get_long()?, it.get_env()?.to_str()?)));
    for (name, variable) in variables.chain([(stored::ENGINE, "COFFERDAM_ENGINE")]) {
        if let (Some(key), Ok(value)) = (stored::key(name), std::env::var(variable)) {
            add(&mut all, &key, &value.into(), &format!("${variable}"));
        }
    }
    all.sort_by(|one, other| one.key.cmp(&other.key));
    Ok(all)
}

fn add(all: &mut Vec<Setting>, key: &str, value: &Value, origin: &str) {
    let setting = |value: &Value| {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        let value = match text.split_once('=') {
            Some((name, value)) if secrecy::is_secret(name, value) => format!("{name}=…"),
            _ if secrecy::holds_token(&text) => "…".into(),
            _ => text,
        };
        Setting {
            key: key.into(),
            value,
            origin: origin.into(),
        }
    };
    match value {
        Value::Table(table) => {
            if key.starts_with("network.secrets.") {
                all.retain(|it| it.key != key && !it.key.starts_with(&format!("{key}.")));
                all.extend(table.is_empty().then(|| setting(value)));
            }
            for (name, value) in table {
                let name = if key == "run" {
                    name.replace('_', "-")
                } else {
                    name.clone()
                };
                add(
                    all,
                    format!("{key}.{name}").trim_start_matches('.'),
                    value,
                    origin,
                );
            }
        }
        Value::Array(items) => all.extend(items.iter().map(setting)),
        _ => {
            all.retain(|it| it.key != key);
            all.push(setting(value));
        }
    }
}
