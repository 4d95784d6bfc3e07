//! Merges the files, reads each service, and checks what ties them together.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use indexmap::IndexSet;

use crate::dotenv::Format;
use crate::error::{ComposeError, Result};
use crate::field::Field;
use crate::limits::{Limit, MAX_SERVICES};
use crate::merge::merge;
use crate::node::{Node, Origin};
use crate::reader::Reader;
use crate::reader::files::Contents;
use crate::reader::variables::Variables;
use crate::{Network, Stack, declared, extends, service, yaml};

pub(crate) fn read(reader: &mut Reader, files: &[PathBuf]) -> Result<Stack> {
    let mut stack = Stack {
        profiles: read_dotenv(reader)?,
        ..Stack::default()
    };
    let Some(merged) = merge_files(reader, files)? else {
        return Ok(stack);
    };
    let mut top = Field::top(&merged).fields()?;
    top.ignore(&["version", "name"]);
    reader.is_partial |= merged.get("include").is_some();
    let services = declared::section(&mut top, "services")?;
    if let Some((_, field)) = services.get(MAX_SERVICES) {
        return Err(field.error(Limit::Services));
    }
    let mut declared = declared::read(reader, &mut top)?;
    declared
        .services
        .extend(services.iter().map(|it| it.0.into()));
    reader.finish(top)?;

    // `extends` has left its notices by now, and they belong to the services that they name.
    stack.unsupported = reader.take_notices();
    let mut aliases = service::Aliases::new();
    for (name, field) in &services {
        let mut service = service::read(reader, &declared, name, field, &mut aliases)?;
        let start = format!("{}.extends.", field.key);
        service.unsupported.extend(
            stack
                .unsupported
                .extract_if(.., |it| it.starts_with(&start)),
        );
        service.unsupported.extend(reader.take_notices());
        stack.services.insert((*name).into(), service);
    }
    for ((_, field), (name, service)) in services.iter().zip(&mut stack.services) {
        if let (Network::Joined(networks), Some(more)) = (&mut service.network, aliases.get(name)) {
            for membership in networks.values_mut() {
                reader.spend(field, more.len(), more.iter().map(String::len).sum())?;
                let all = IndexSet::<_>::from_iter(
                    membership.aliases.drain(..).chain(more.iter().cloned()),
                );
                membership.aliases.extend(all);
            }
        }
    }
    refuse_circle(&stack, &services.into_iter().collect())?;
    stack.needs_dotenv =
        reader.dotenv.is_needed.get() || stack.services.values().any(|it| !it.profiles.is_empty());
    Ok(stack)
}

fn origin(reader: &Reader, file: PathBuf) -> Rc<Origin> {
    Rc::new(Origin {
        shown: file.clone(),
        file,
        folder: reader.folder.clone(),
    })
}

/// Returns the profiles that it turns on.
fn read_dotenv(reader: &mut Reader) -> Result<Vec<String>> {
    let origin = origin(reader, reader.folder.join(".env"));
    if let Contents::Text(text) = reader.contents(&origin)? {
        let mut defined = Variables::new();
        reader.read_env((&origin, &text, Format::Compose), None, &mut defined)?;
        reader.dotenv.values = defined;
    }
    let profiles = reader
        .dotenv
        .values
        .get("COMPOSE_PROFILES")
        .into_iter()
        .flat_map(|it| it.split(','));
    Ok(profiles
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .map(String::from)
        .collect())
}

fn merge_files(reader: &mut Reader, files: &[PathBuf]) -> Result<Option<Node>> {
    let mut merged = None;
    for file in files {
        let origin = origin(reader, file.clone());
        let text = match reader.contents(&origin)? {
            Contents::Text(text) => text,
            Contents::Missing => return Err(origin.error(None, "the file does not exist")),
            Contents::Withheld => {
                reader.is_partial = true;
                continue;
            }
        };
        for mut document in yaml::documents(&text, &origin, &mut reader.budget)? {
            extends::expand(reader, &mut document)?;
            match &mut merged {
                Some(merged) => merge(merged, &document),
                None => merged = Some(document),
            }
        }
    }
    match (&merged, files.first()) {
        (None, Some(file)) if !reader.is_partial => {
            Err(ComposeError::new(file, None, "the file is empty"))
        }
        _ => Ok(merged),
    }
}

fn refuse_circle(stack: &Stack, fields: &HashMap<&str, Field>) -> Result<()> {
    let waits_for = |name: &str, waiting: &IndexSet<&str>| {
        let mut needed = stack.services.get(name)?.depends_on.keys();
        needed
            .find(|it| waiting.contains(it.as_str()))
            .map(String::as_str)
    };
    let mut waiting = IndexSet::<_>::from_iter(stack.services.keys().map(String::as_str));
    while let Some(free) = waiting
        .iter()
        .position(|it| waits_for(it, &waiting).is_none())
    {
        waiting.shift_remove_index(free);
    }
    // Each that is left waits for another, so a walk from any of them comes round.
    let (mut walk, mut seen) = (Vec::new(), HashSet::new());
    for name in std::iter::successors(waiting.first().copied(), |it| waits_for(it, &waiting)) {
        walk.push(name);
        if !seen.insert(name) {
            let why = format!(
                "the services depend on each other in a circle: {}",
                walk.join(" → ")
            );
            return Err(fields[name].error(why));
        }
    }
    Ok(())
}
