//! Lays one tree over another.

use std::rc::Rc;

use crate::node::{Merging, Node, Value};

/// Mappings are merged and lists are joined. Whoever reads a list drops the entries that later
/// ones replace, since that depends on variables.
///
/// The tags of `over` are kept: those of a service that extends another apply to earlier files too.
pub(crate) fn merge(base: &mut Node, over: &Node) {
    if over.merging != Merging::Merge || base.is_reset() {
        *base = over.clone();
        return;
    }
    match (Rc::make_mut(&mut base.value), &*over.value) {
        (_, Value::Null) => return,
        (Value::List(list), Value::List(more)) => list.extend_from_slice(more),
        (Value::Map(map), Value::Map(more)) => {
            for (key, node) in more {
                map.entry(key.clone())
                    .and_modify(|it| merge(it, node))
                    .or_insert_with(|| node.clone());
            }
        }
        _ => base.value = over.value.clone(),
    }
    (base.origin, base.line) = (over.origin.clone(), over.line);
}

/// Removes what is reset, and forgets the tags, so that they have no further effect.
pub(crate) fn settle(node: &mut Node) {
    node.merging = Merging::Merge;
    if let Some(map) = node.map_mut() {
        map.retain(|_, it| !it.is_reset());
        map.values_mut().for_each(settle);
    }
}
