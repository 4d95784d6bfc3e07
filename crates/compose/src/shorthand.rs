//! Rewrites a service's short forms as long ones, so that any two can be merged.

use std::rc::Rc;

use crate::error::Result;
use crate::node::{Map, Merging, Node, Value};
use crate::template;

pub(crate) fn lengthen(service: &mut Node) -> Result<()> {
    for key in ["env_file", "tmpfs"] {
        if let Some(node) = service.get_mut(key).filter(|it| it.text().is_some()) {
            node.value = Rc::new(Value::List(vec![node.clone()]));
        }
    }
    for (key, inner) in [("build", "context"), ("extends", "service")] {
        if let Some(node) = service.get_mut(key).filter(|it| it.text().is_some()) {
            let text = node.with(Value::clone(&node.value));
            node.value = Rc::new(Value::Map([(inner.into(), text)].into()));
        }
    }
    for path in [&["environment"][..], &["sysctls"], &["build", "args"]] {
        if let Some(node) = find(service, path) {
            list_to_map(node, assignment)?;
        }
    }
    if let Some(node) = service.get_mut("networks") {
        list_to_map(node, |name, item| (name.into(), item.with(Value::Null)))?;
    }
    if let Some(node) = service.get_mut("depends_on") {
        list_to_map(node, dependency)?;
    }
    Ok(())
}

/// Marks what replaces an earlier value, even if it is a list, a mapping or null.
pub(crate) fn mark_replacements(service: &mut Node) {
    for path in [&["command"][..], &["entrypoint"], &["healthcheck", "test"]] {
        if let Some(node) = find(service, path) {
            node.merging = Merging::Override;
        }
    }
    for path in [&["environment"][..], &["build", "args"], &["ulimits"]] {
        let map = find(service, path).and_then(Node::map_mut);
        for node in map
            .into_iter()
            .flat_map(Map::values_mut)
            .filter(|it| !it.is_reset())
        {
            node.merging = Merging::Override;
        }
    }
}

fn find<'a>(node: &'a mut Node, path: &[&str]) -> Option<&'a mut Node> {
    path.iter().try_fold(node, |node, key| node.get_mut(key))
}

fn list_to_map(node: &mut Node, entry: fn(&str, &Node) -> (String, Node)) -> Result<()> {
    if let Some(list) = node.list() {
        let entries = list.iter().map(|item| match item.text() {
            Some(text) => Ok(entry(text, item)),
            None => Err(item
                .error("an entry of this list must be a string, such as `NAME=VALUE` or `NAME`")),
        });
        node.value = Rc::new(Value::Map(entries.collect::<Result<_>>()?));
    }
    Ok(())
}

/// An entry whose name holds a variable is kept whole, to be split once it is interpolated.
fn assignment(text: &str, item: &Node) -> (String, Node) {
    match template::split_once(text, '=') {
        Some((name, value)) if !name.contains('$') => {
            (name.into(), item.with(Value::Text(value.into())))
        }
        _ => (text.into(), item.with(Value::Null)),
    }
}

fn dependency(name: &str, item: &Node) -> (String, Node) {
    let defaults = [("condition", "service_started"), ("required", "true")];
    let map = defaults.map(|(key, text)| (key.into(), item.with(Value::Text(text.into()))));
    (name.into(), item.with(Value::Map(map.into())))
}
