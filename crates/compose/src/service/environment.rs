//! `environment` and `env_file`.

use indexmap::IndexMap;

use crate::dotenv::Format;
use crate::error::Result;
use crate::field::{Field, Fields};
use crate::node::Origin;
use crate::reader::Reader;
use crate::reader::files::Contents;
use crate::reader::variables::{EnvUse, Scope, Variables};

pub(super) fn read(reader: &mut Reader, fields: &mut Fields) -> Result<Variables> {
    let own = assignments(reader, fields.entries("environment")?, Scope::Host)?;
    let valued = own
        .iter()
        .filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
    let environment = Variables::from_iter(valued);

    let mut files = IndexMap::new();
    for item in fields.items("env_file")? {
        files.extend(env_file(reader, &item)?.map(|it| (it.origin.file.clone(), it)));
    }
    let mut all = Variables::new();
    for file in files.values() {
        match reader.contents(&file.origin)? {
            Contents::Text(text) => {
                let service = EnvUse {
                    key: &file.key,
                    environment: &environment,
                };
                reader.read_env((&file.origin, &text, file.format), Some(&service), &mut all)?;
            }
            Contents::Missing if file.is_required => return Err(file.path.missing_file()),
            Contents::Missing | Contents::Withheld => {}
        }
    }
    // Even a name with no value hides that of a file.
    all.retain(|name, _| !own.contains_key(name));
    all.extend(environment);
    Ok(all)
}

/// Names and their values. One that stands alone has the value of that variable, if any.
pub(super) fn assignments(
    reader: &mut Reader,
    entries: Vec<(&str, Field)>,
    scope: Scope,
) -> Result<IndexMap<String, Option<String>>> {
    let mut assigned = IndexMap::new();
    for (written, field) in entries {
        let (name, value) = if !field.node.is_null() {
            (written.into(), Some(reader.text_in(&field, scope)?))
        } else if written.contains('$') {
            let text = reader.expand(&field, written, scope)?;
            match text.split_once('=') {
                Some((name, value)) => (name.into(), Some(value.into())),
                // Asking the host for this name would show what a variable holds.
                None => {
                    let value = reader.dotenv.get(&text).cloned();
                    reader.spend(&field, 0, value.as_ref().map_or(0, String::len))?;
                    (text, value)
                }
            }
        } else if written.is_empty() {
            continue;
        } else {
            (written.into(), reader.inherit(&field, written, scope)?)
        };
        match (String::as_str(&name), &value) {
            ("", None) => continue,
            (name, _) if name.is_empty() || name.contains('=') => {
                return Err(field.error("a name cannot be empty, or hold `=`"));
            }
            _ => assigned.insert(name, value),
        };
    }
    Ok(assigned)
}

struct EnvFile<'a> {
    key: String,
    path: Field<'a>,
    origin: Origin,
    format: Format,
    is_required: bool,
}

fn env_file<'a>(reader: &mut Reader, item: &Field<'a>) -> Result<Option<EnvFile<'a>>> {
    let (mut path, mut format, mut is_required) = (item.clone(), None, true);
    if item.node.map().is_some() {
        let mut fields = item.fields()?;
        path = fields.need("path")?;
        is_required = reader.boolean(fields.take("required"))?.unwrap_or(true);
        format = reader.parsed(fields.take("format"), "`raw`", |it| {
            (it == "raw").then_some(Format::Raw)
        })?;
        reader.finish(fields)?;
    }
    let text = reader.text(&path)?;
    if text.is_empty() {
        return reader
            .no_effect(&path.entry(), "the path is empty")
            .map(|()| None);
    }
    let (key, format) = (item.key.clone(), format.unwrap_or(Format::Compose));
    Ok(reader.origin(&path, &text)?.map(|origin| EnvFile {
        key,
        path,
        origin,
        format,
        is_required,
    }))
}
