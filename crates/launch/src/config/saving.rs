//! Writes in a project's table of `config.toml`, and leaves the rest as the user wrote it.

use std::path::{Path, PathBuf};

use cofferdam_broker::{Access, Permit, Secret};
use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_store::{Folders, Lock, StoreError, files, secrecy};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::defaults::IN_WORKTREE;
use super::stored::{self, Kind};
use super::{Anchored, Config, bad, read};
use crate::flags::{Given, RunFlags};

/// Their values are free text.
const MAY_HOLD_SECRETS: [&str; 7] = [
    "build-arg",
    "engine-arg",
    "feature",
    "host-command",
    "notify",
    "pip",
    "setup",
];
/// A host's variable with a shorter value may match by chance.
const TELLING: usize = 8;

/// `project` is the folder that stands for it in all of its worktrees.
pub fn save_rules(folders: &Folders, project: &Path, permits: &[Permit]) -> Result<(), StoreError> {
    edit(folders, project, |tables| {
        for Permit { rule, access } in permits {
            let key = match access {
                Access::Full => "network.allow",
                Access::Read => "network.allow_read",
            };
            append(place(tables, key)?, &rule.to_string(), false)?;
        }
        Some(())
    })
}

/// Stores these options for the project around `folder`, and names those that are left out.
pub fn save_options(
    folders: &Folders,
    tell: &dyn Fn(&str),
    given: &Given<RunFlags>,
    folder: &Path,
) -> Result<(), Failure> {
    let (here, mut kept, mut secrets) = (Workspace::around(folder)?, Vec::new(), Vec::new());
    for (name, values) in &given.values {
        let Some(key) = stored::key(name) else {
            continue;
        };
        if values.is_empty() {
            kept.push((name, key.clone(), None));
        }
        for value in values {
            let text = value
                .to_str()
                .and_then(|text| fit_to_store(name, text, tell));
            match (text, name.as_str()) {
                (None, _) => tell(&format!(
                    "one --{name} may hold a secret, and is not stored"
                )),
                (Some(text), "secret") => secrets.push(text.parse::<Secret>()?),
                (Some(text), _) => kept.push((
                    name,
                    key.clone(),
                    Some(portable(name, &text, &here, folders)),
                )),
            }
        }
    }
    let config = Config::load(&folders.config)?;
    for other in config
        .tables_of(here.project(), folders)
        .flat_map(|it| it.run.0.keys())
    {
        if let Some((name, ..)) = kept.iter().find(|(name, ..)| stored::conflict(name, other)) {
            let why = format!("the project's `{other}` excludes --{name}; take it out first");
            return Err(bad(&folders.config, why).into());
        }
    }
    edit(folders, here.project(), |tables| {
        for (name, key, value) in kept {
            match (value, place(tables, &key)?) {
                (Some(value), place) if stored::kind(name) == Kind::List => {
                    append(place, &value, name == "env")?
                }
                (value, place) => set(place, value.map_or(true.into(), Into::into)),
            }
        }
        for Secret {
            name,
            hosts,
            header,
            command,
            ..
        } in secrets
        {
            let table = place(tables, &format!("network.secrets.{name}"))?
                .or_insert(Item::Table(Table::new()));
            let table = table.as_table_like_mut()?;
            let hosts = Value::from_iter(hosts.iter().map(ToString::to_string));
            let header = Some(header).filter(|it| it != "authorization");
            for (key, value) in [
                ("hosts", Some(hosts)),
                ("header", header.map(Into::into)),
                ("command", command.map(Into::into)),
            ] {
                match value {
                    Some(value) => set(table.entry(key).or_insert(Item::None), value),
                    None => drop(table.remove(key)),
                }
            }
        }
        Some(())
    })?;
    let file = folders.config.join(super::FILE);
    tell(&format!(
        "stored for {} in {}",
        here.project().display(),
        file.display()
    ));
    Ok(())
}

/// `None` if it may hold a secret, or a value that the shell took from a variable.
fn fit_to_store(name: &str, text: &str, tell: &dyn Fn(&str)) -> Option<String> {
    let is_hosts = |text: &str| {
        let mut all = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        all.any(|(name, value)| {
            let is_telling = value.len() >= TELLING && !Path::new(&value).exists();
            if secrecy::is_secret(&name, &value) {
                text == value || (is_telling && text.contains(&value))
            } else {
                text == value && is_telling
            }
        })
    };
    match (name, text.split_once('=')) {
        ("env", Some((variable, value))) => {
            let is_own = std::env::var(variable).is_ok_and(|it| it == value);
            if is_own || is_hosts(value) || secrecy::is_secret(variable, value) {
                tell(&format!(
                    "{variable} is stored by name, so its value will be the host's"
                ));
                return Some(variable.to_owned());
            }
        }
        ("secret", _) => {
            let command = text
                .split_once("command=")
                .map_or("", |(_, command)| command);
            if secrecy::holds_secret(command)
                || is_hosts(command)
                || ["echo ", "printf "]
                    .iter()
                    .any(|it| command.trim_start().starts_with(it))
            {
                return None;
            }
        }
        _ if MAY_HOLD_SECRETS.contains(&name)
            && (secrecy::holds_secret(text) || is_hosts(text)) =>
        {
            return None;
        }
        _ => {}
    }
    Some(text.to_owned())
}

/// With a path that means the same from any folder, and in any of the project's worktrees.
fn portable(name: &str, value: &str, here: &Workspace, folders: &Folders) -> String {
    let Some((lead, path)) = stored::path_in(name, value).map(|place| value.split_at(place.start))
    else {
        return value.to_owned();
    };
    let (path, rest) = path.split_at(path.find([':', ',']).unwrap_or(path.len()));
    let path = files::tidy(&if path.starts_with("~/") {
        path.into()
    } else {
        here.cwd.join(path)
    });
    let path = match (
        path.strip_prefix(&here.root),
        path.strip_prefix(&folders.home),
    ) {
        (Ok(below), _) if IN_WORKTREE.contains(&name) => Path::new(".").join(below),
        (_, Ok(below)) => Path::new("~").join(below),
        _ => path,
    };
    format!("{lead}{}{rest}", path.display())
}

/// `change` gets the project's tables, and returns `None` if they have another form than it needs.
fn edit(
    folders: &Folders,
    project: &Path,
    change: impl FnOnce(&mut dyn TableLike) -> Option<()>,
) -> Result<(), StoreError> {
    let folder = &folders.config;
    fs_err::create_dir_all(folder)?;
    let _turn = Lock::wait(folder)?;
    let mut document: DocumentMut = read(folder)?
        .parse()
        .map_err(|why| bad(folder, format!("{why}")))?;
    let change_all = || {
        let projects = table_in(document.as_table_mut(), "projects")?;
        let mut names = projects.iter().map(|(name, _)| name.to_owned());
        let written = names.find(|name| Anchored(PathBuf::from(name)).is(project, folders));
        drop(names);
        change(table_in(
            projects,
            &written.unwrap_or(project.to_string_lossy().into_owned()),
        )?)
    };
    change_all().ok_or_else(|| bad(folder, "`projects` does not hold tables of settings"))?;
    let text = document.to_string();
    Config::parse(&text, folder)?;
    // It is often a link into a repository of the user's own.
    Ok(files::replace(
        &files::real(&folder.join(super::FILE)),
        text.as_bytes(),
        0o600,
    )?)
}

fn table_in<'a>(table: &'a mut dyn TableLike, key: &str) -> Option<&'a mut dyn TableLike> {
    let mut unwritten = Table::new();
    unwritten.set_implicit(true);
    table
        .entry(key)
        .or_insert(Item::Table(unwritten))
        .as_table_like_mut()
}

/// Of a dotted key, in whichever spelling the user has it.
fn place<'a>(tables: &'a mut dyn TableLike, key: &str) -> Option<&'a mut Item> {
    let mut keys = key.split('.');
    let last = keys.next_back()?;
    let table = keys.try_fold(tables, table_in)?;
    let other = last.replace('-', "_");
    let spelt = if table.contains_key(&other) {
        &other
    } else {
        last
    };
    Some(table.entry(spelt).or_insert(Item::None))
}

/// Keeps the comment beside the old value.
fn set(place: &mut Item, mut value: Value) {
    if let Some(old) = place.as_value() {
        value.decor_mut().clone_from(old.decor());
    }
    *place = value.into();
}

/// With `by_name`, it takes the place of another `NAME=…`.
fn append(place: &mut Item, value: &str, by_name: bool) -> Option<()> {
    let list = place.or_insert(Array::new().into()).as_array_mut()?;
    let is_same = |other: &str| {
        other == value || (by_name && other.split('=').next() == value.split('=').next())
    };
    let known = list.iter().position(|it| it.as_str().is_some_and(is_same));
    match known {
        Some(index) => drop(list.replace(index, value)),
        None => list.push(value),
    }
    Some(())
}
