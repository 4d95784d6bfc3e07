//! Adds a project's network rules to `config.toml`, and leaves the rest as the user wrote it.

use std::path::Path;

use cofferdam_broker::{Access, Permit};
use cofferdam_store::{Folders, Lock, StoreError, files, text};
use toml_edit::{Array, DocumentMut, Item, Table, value};

/// `project` is the folder that stands for it in all of its worktrees.
pub fn save_rules(folders: &Folders, project: &Path, permits: &[Permit]) -> Result<(), StoreError> {
    fs_err::create_dir_all(&folders.config)?;
    let _turn = Lock::wait(&folders.config)?;
    // It is often a link into a repository of the user's own.
    let path = files::real(&folders.config.join(super::FILE));
    let bad = |why: String| StoreError::BadFile {
        path: path.clone(),
        source: why.into(),
    };
    let written = if path.exists() {
        text::read(&path)?
    } else {
        String::new()
    };
    let mut document: DocumentMut = written.parse().map_err(|why| bad(format!("{why}")))?;
    let mut place = document.as_item_mut();
    for key in ["projects", &project.to_string_lossy(), "network"] {
        let mut unwritten = Table::new();
        unwritten.set_implicit(true);
        let table = place.as_table_like_mut();
        let table = table.ok_or_else(|| bad("`projects` does not hold tables".into()))?;
        place = table.entry(key).or_insert(Item::Table(unwritten));
    }
    for Permit { rule, access } in permits {
        let key = match access {
            Access::Full => "allow",
            Access::Read => "allow_read",
        };
        let table = place.as_table_like_mut();
        let list = table.and_then(|it| it.entry(key).or_insert(value(Array::new())).as_array_mut());
        let list = list.ok_or_else(|| bad(format!("the project's `{key}` is not a list")))?;
        let rule = rule.to_string();
        if list.iter().all(|other| other.as_str() != Some(&rule)) {
            list.push(rule);
        }
    }
    Ok(files::replace(
        &path,
        document.to_string().as_bytes(),
        0o600,
    )?)
}
