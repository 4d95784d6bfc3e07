//! The top-level sections, which declare what services refer to by name.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use crate::Source;
use crate::error::Result;
use crate::field::{Field, Fields};
use crate::reader::Reader;
use crate::reader::variables::Scope;

const MAX_NAME_BYTES: usize = 63;
pub(crate) const MAX_ALIAS_BYTES: usize = 253;
pub(crate) const NAME_RULE: &str = "letters, digits, `.`, `_` and `-`, and no `.` or `-` first";

/// A config's or a secret's file, if it is of that kind.
pub(crate) type Files = HashMap<String, Option<PathBuf>>;

#[derive(Default)]
pub(crate) struct Declared {
    pub(crate) services: HashSet<String>,
    pub(crate) volumes: HashMap<String, Source>,
    /// Whether each is internal.
    pub(crate) networks: HashMap<String, bool>,
    pub(crate) configs: Files,
    pub(crate) secrets: Files,
}

/// Such a name is safe in a path, in `/etc/hosts` and on a command line.
pub(crate) fn is_name(text: &str, max_bytes: usize) -> bool {
    (1..=max_bytes).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text
            .bytes()
            .all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it))
}

/// The entries of a section, whose names are checked.
pub(crate) fn section<'a>(
    top: &mut Fields<'a>,
    key: &'static str,
) -> Result<Vec<(&'a str, Field<'a>)>> {
    let entries = top.entries(key)?;
    match entries
        .iter()
        .find(|(name, _)| !is_name(name, MAX_NAME_BYTES))
    {
        Some((_, field)) => {
            Err(field.error(format!("a name has 1 to {MAX_NAME_BYTES} {NAME_RULE}")))
        }
        None => Ok(entries),
    }
}

pub(crate) fn read(reader: &mut Reader, top: &mut Fields) -> Result<Declared> {
    let mut declared = Declared::default();
    for (name, field) in section(top, "volumes")? {
        declared
            .volumes
            .insert(name.into(), volume(reader, name, &field)?);
    }
    declared.networks.insert("default".into(), false);
    for (name, field) in section(top, "networks")? {
        declared
            .networks
            .insert(name.into(), is_internal(reader, &field)?);
    }
    for (key, files) in [
        ("configs", &mut declared.configs),
        ("secrets", &mut declared.secrets),
    ] {
        for (name, field) in section(top, key)? {
            files.insert(name.into(), file(reader, &field)?);
        }
    }
    Ok(declared)
}

fn volume(reader: &mut Reader, key: &str, field: &Field) -> Result<Source> {
    let mut fields = field.fields()?;
    fields.ignore(&["labels"]);
    only_driver(reader, &mut fields, "local")?;
    let mut name = fields.take("name");
    let is_external = match fields.take("external") {
        Some(external) if external.node.map().is_some() => {
            let mut old_form = external.fields()?;
            name = old_form.take("name").or(name);
            reader.finish(old_form)?;
            true
        }
        external => reader.is_true(external)?,
    };
    reader.finish(fields)?;
    if !is_external {
        return Ok(Source::Volume(key.into()));
    }
    let valid = |it: &str| is_name(it, MAX_ALIAS_BYTES).then(|| it.to_owned());
    let name = reader.parsed(name, &format!("a name of {NAME_RULE}"), valid)?;
    Ok(Source::External(name.unwrap_or_else(|| key.into())))
}

fn is_internal(reader: &mut Reader, field: &Field) -> Result<bool> {
    let mut fields = field.fields()?;
    fields.ignore(&["name", "labels"]);
    only_driver(reader, &mut fields, "bridge")?;
    if let Some(external) = fields.take("external")
        && (external.node.map().is_some() || reader.is_true(Some(external.clone()))?)
    {
        reader.no_effect(&external, "a network belongs to one sandbox")?;
    }
    let is_internal = reader.is_true(fields.take("internal"))?;
    reader.finish(fields)?;
    Ok(is_internal)
}

fn only_driver(reader: &mut Reader, fields: &mut Fields, usual: &str) -> Result<()> {
    if let Some(driver) = fields.take("driver")
        && ![usual, ""].contains(&reader.text(&driver)?.as_str())
    {
        reader.no_effect(&driver, &format!("the only driver is `{usual}`"))?;
    }
    Ok(())
}

fn file(reader: &mut Reader, field: &Field) -> Result<Option<PathBuf>> {
    let mut fields = field.fields()?;
    fields.ignore(&["name", "labels"]);
    let file = fields.take("file");
    reader.finish(fields)?;
    let Some(file) = file else { return Ok(None) };
    match reader.text_in(&file, Scope::MountSource)?.as_str() {
        "" => Ok(None),
        text => reader.bind_source(&file, text).map(Some),
    }
}
