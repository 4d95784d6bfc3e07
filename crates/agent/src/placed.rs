//! Takes out of a sandbox's home what an earlier start put there, and this one would not.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Confined, StoreError, versioned};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::document::{Document, Format};
use crate::home::{Content, HomeFile, SETTINGS_LIMIT};

const BELOW: char = '\n';

/// Kept outside the home, so that a sandbox has no say in what is removed.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Record {
    agents: BTreeMap<String, Placed>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Placed {
    files: BTreeSet<PathBuf>,
    /// The names that were set in each file of settings, with [`BELOW`] between their keys.
    settings: BTreeMap<PathBuf, BTreeSet<String>>,
}

impl Placed {
    fn of(files: &[HomeFile]) -> Self {
        let mut placed = Self::default();
        // JSON cannot hold any other path.
        for HomeFile { path, content } in files.iter().filter(|it| it.path.to_str().is_some()) {
            match content {
                Content::Bytes { .. } => drop(placed.files.insert(path.clone())),
                Content::Settings(_, changes) => {
                    let names = placed.settings.entry(path.clone()).or_default();
                    names.extend(names_in(changes));
                }
                Content::Link(_) => {}
            }
        }
        placed
    }
}

fn names_in(settings: &Document) -> Vec<String> {
    let each = settings.iter().flat_map(|(key, value)| match value {
        Value::Object(table) => names_in(table)
            .iter()
            .map(|it| format!("{key}{BELOW}{it}"))
            .collect(),
        _ => vec![key.clone()],
    });
    each.collect()
}

/// `files` are the agent's of this start. A path for which `is_mounted` holds is left alone.
pub fn withdraw(
    home: &Path,
    record_file: &Path,
    agent: &str,
    files: &[HomeFile],
    is_mounted: impl Fn(&Path) -> bool,
) -> Result<(), StoreError> {
    let mut record: Record = versioned::load(record_file)?.unwrap_or_default();
    let (earlier, now) = (
        record.agents.remove(agent).unwrap_or_default(),
        Placed::of(files),
    );
    if earlier == now {
        return Ok(());
    }
    let home = Confined::open(home)?;
    // What the sandbox has moved or replaced is its own by now, so a failure is only logged.
    for path in earlier
        .files
        .difference(&now.files)
        .filter(|it| !is_mounted(it))
    {
        remove(&home, path).or_log("remove a file that the user has deleted");
    }
    for (path, names) in earlier.settings.iter().filter(|(it, _)| !is_mounted(it)) {
        let kept = now.settings.get(path).into_iter().flatten();
        let holds = |name: &str, other: &str| {
            other
                .strip_prefix(name)
                .is_some_and(|it| it.is_empty() || it.starts_with(BELOW))
        };
        let gone = Vec::from_iter(
            names
                .iter()
                .filter(|name| !kept.clone().any(|it| holds(name, it))),
        );
        if !gone.is_empty() {
            unset(&home, path, &gone).or_log("remove a setting that the user has deleted");
        }
    }
    record.agents.insert(agent.to_owned(), now);
    versioned::save(record_file, &record)
}

/// With the folders that this leaves empty, but for the agent's own.
fn remove(home: &Confined, path: &Path) -> io::Result<()> {
    home.remove(path)?;
    let mut above = path
        .ancestors()
        .skip(1)
        .filter(|it| it.components().count() > 1);
    // It stops at the first that holds something.
    let _ = above.try_for_each(|folder| home.remove(folder));
    Ok(())
}

fn unset(home: &Confined, path: &Path, names: &[&String]) -> io::Result<()> {
    let Some((format, bytes)) = Format::of(path).zip(home.read(path, SETTINGS_LIMIT)?) else {
        return Ok(());
    };
    let mut document = format.parse_untrusted(&bytes).unwrap_or_default();
    for name in names {
        take_out(&mut document, name);
    }
    home.put(path, format.render(&document)?.as_bytes(), 0o600)
        .map(drop)
}

/// With the tables that this leaves empty.
fn take_out(settings: &mut Document, name: &str) {
    let (key, rest) = name.split_once(BELOW).unwrap_or((name, ""));
    if let (Some(Value::Object(table)), false) = (settings.get_mut(key), rest.is_empty()) {
        take_out(table, rest);
        if !table.is_empty() {
            return;
        }
    }
    settings.shift_remove(key);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::write_home;

    fn file(path: &str) -> HomeFile {
        let content = Content::Bytes {
            bytes: Vec::new(),
            executable: false,
        };
        HomeFile {
            path: path.into(),
            content,
        }
    }

    fn settings(changes: serde_json::Value) -> HomeFile {
        let content = Content::Settings(Format::Toml, serde_json::from_value(changes).unwrap());
        HomeFile {
            path: "a.toml".into(),
            content,
        }
    }

    #[test]
    fn only_what_was_put_there_for_this_agent_is_taken_out_and_no_link_is_followed() {
        let scratch = tempfile::tempdir().unwrap();
        let (home, outside) = (scratch.path().join("home"), scratch.path().join("outside"));
        fs_err::create_dir(&home).unwrap();
        let start = |agent, files: &[HomeFile]| {
            let record = scratch.path().join("record");
            withdraw(&home, &record, agent, files, |path| {
                path.ends_with("mounted")
            })
            .unwrap();
            write_home(&home, files).unwrap();
        };
        let paths = [
            ".a/skills/gone/x",
            ".a/skills/kept",
            ".a/mounted",
            ".a/moved/x",
        ];
        start(
            "a",
            &[
                paths.map(file).to_vec(),
                vec![settings(json!({"gone": {"a": {"b": 1}}, "kept": 1}))],
            ]
            .concat(),
        );
        start("b", &[file(".b/x")]);
        write_home(&home, &[file(".a/skills/own"), settings(json!({"own": 1}))]).unwrap();
        fs_err::rename(home.join(".a/moved"), &outside).unwrap();
        std::os::unix::fs::symlink(&outside, home.join(".a/moved")).unwrap();

        start("a", &[file(".a/skills/kept"), settings(json!({"kept": 1}))]);
        assert!(!home.join(".a/skills/gone").exists());
        for path in [
            ".a/skills/kept",
            ".a/skills/own",
            ".a/mounted",
            ".a/moved/x",
            ".b/x",
        ] {
            assert!(home.join(path).exists(), "{path}");
        }
        assert_eq!(
            fs_err::read_to_string(home.join("a.toml")).unwrap(),
            "kept = 1\nown = 1\n"
        );
    }
}
