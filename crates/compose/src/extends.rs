//! Lays each service of a document over those that it extends.

use std::rc::Rc;

use crate::error::Result;
use crate::field::Field;
use crate::limits::{Limit, MAX_DEPTH, MAX_SERVICES};
use crate::merge::{merge, settle};
use crate::node::{Node, Value};
use crate::reader::Reader;
use crate::reader::files::Contents;
use crate::{paths, shorthand};

/// Afterwards each service is in the long form, and has no `extends`.
pub(crate) fn expand(reader: &mut Reader, document: &mut Node) -> Result<()> {
    let written = document.clone();
    let Some(services) = document.get_mut("services").and_then(Node::map_mut) else {
        return Ok(());
    };
    if services.len() > MAX_SERVICES {
        return Err(written.error(Limit::Services));
    }
    for (name, service) in services.iter_mut().filter(|(_, it)| !it.is_reset()) {
        let first = Link {
            name: name.clone(),
            service: service.clone(),
            document: written.clone(),
        };
        let mut merged = service.with(Value::Null);
        for mut link in chain(reader, first)?.into_iter().rev() {
            settle(&mut merged);
            shorthand::mark_replacements(&mut link.service);
            merge(&mut merged, &link.service);
        }
        if let Some(map) = merged.map_mut() {
            map.shift_remove("extends");
        }
        *service = merged;
    }
    Ok(())
}

struct Link {
    name: String,
    service: Node,
    document: Node,
}

/// From a service to its furthest base.
fn chain(reader: &mut Reader, first: Link) -> Result<Vec<Link>> {
    let (mut chain, mut next) = (Vec::<Link>::new(), Some(first));
    while let Some(mut link) = next.take() {
        shorthand::lengthen(&mut link.service)?;
        let service = Field::top(&link.document).child("services", &link.document);
        if let Some(extends) = service
            .child(&link.name, &link.service)
            .fields()?
            .take("extends")
        {
            let is_link = |it: &Link| {
                it.name == link.name && it.document.origin.file == link.document.origin.file
            };
            if chain.iter().any(is_link) {
                return Err(extends.error("the services extend each other in a circle"));
            }
            if chain.len() == MAX_DEPTH {
                return Err(extends.error(Limit::Depth));
            }
            next = base(reader, &extends, &link.document)?;
        }
        chain.push(link);
    }
    Ok(chain)
}

fn base(reader: &mut Reader, extends: &Field, document: &Node) -> Result<Option<Link>> {
    let mut fields = extends.fields()?;
    let (wanted, file) = (fields.need("service")?, fields.take("file"));
    reader.finish(fields)?;
    let document = match file {
        Some(file) => other_document(reader, &file)?,
        None => Some(document.clone()),
    };
    let Some(document) = document else {
        reader.is_partial = true;
        return Ok(None);
    };
    let name = reader.text(&wanted)?;
    let service = document
        .get("services")
        .and_then(|it| it.get(&name))
        .cloned();
    let service = service.ok_or_else(|| wanted.invalid("a service of that file"))?;
    let size = service.size();
    reader.spend(extends, size.nodes, size.text_bytes)?;
    Ok(Some(Link {
        name,
        service,
        document,
    }))
}

fn other_document(reader: &mut Reader, file: &Field) -> Result<Option<Node>> {
    let text = reader.text(file)?;
    if paths::is_remote(&text) {
        reader.no_effect(file, "remote files are never fetched")?;
        return Ok(None);
    }
    let Some(origin) = reader.origin(file, &text)? else {
        return Ok(None);
    };
    if let Some(document) = reader.extended.get(&origin.file) {
        return Ok(Some(document.clone()));
    }
    let origin = Rc::new(origin);
    let text = match reader.contents(&origin)? {
        Contents::Text(text) => text,
        Contents::Missing => return Err(file.missing_file()),
        Contents::Withheld => return Ok(None),
    };
    let mut merged = Node {
        origin: origin.clone(),
        ..file.node.with(Value::Null)
    };
    for document in crate::yaml::documents(&text, &origin, &mut reader.budget)? {
        merge(&mut merged, &document);
    }
    reader.extended.insert(origin.file.clone(), merged.clone());
    Ok(Some(merged))
}
