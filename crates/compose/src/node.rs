//! A YAML tree, each part of which knows where it is written.

use std::fmt::Display;
use std::path::PathBuf;
use std::rc::Rc;

use indexmap::IndexMap;

use crate::ComposeError;

pub(crate) type Map = IndexMap<String, Node>;

/// A file that is read.
pub(crate) struct Origin {
    pub(crate) file: PathBuf,
    /// For messages. It differs from `file` if a variable is part of the path.
    pub(crate) shown: PathBuf,
    /// Where its relative paths start.
    pub(crate) folder: PathBuf,
}

#[derive(Clone)]
pub(crate) struct Node {
    /// Shared, so that an anchor costs nothing until it is used.
    pub(crate) value: Rc<Value>,
    pub(crate) merging: Merging,
    pub(crate) origin: Rc<Origin>,
    pub(crate) line: usize,
}

#[derive(Clone)]
pub(crate) enum Value {
    Null,
    /// Numbers and booleans too, since a variable may stand for either.
    Text(String),
    List(Vec<Node>),
    Map(Map),
}

/// What a node does to the one that an earlier file has in its place.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Merging {
    Merge,
    Override,
    /// It stays in the tree, and readers pass over it.
    Reset,
}

pub(crate) struct Size {
    pub(crate) nodes: usize,
    pub(crate) text_bytes: usize,
    pub(crate) depth: usize,
}

impl Origin {
    pub(crate) fn error(&self, line: Option<usize>, why: impl Display) -> ComposeError {
        ComposeError::new(&self.shown, line, why)
    }
}

impl Node {
    /// Another value, as if written at the same place.
    pub(crate) fn with(&self, value: Value) -> Self {
        Self {
            value: Rc::new(value),
            merging: Merging::Merge,
            ..self.clone()
        }
    }

    pub(crate) fn error(&self, why: impl Display) -> ComposeError {
        self.origin.error(Some(self.line), why)
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(*self.value, Value::Null)
    }

    pub(crate) fn is_reset(&self) -> bool {
        self.merging == Merging::Reset
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match &*self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn list(&self) -> Option<&[Node]> {
        match &*self.value {
            Value::List(list) => Some(list),
            _ => None,
        }
    }

    pub(crate) fn map(&self) -> Option<&Map> {
        match &*self.value {
            Value::Map(map) => Some(map),
            _ => None,
        }
    }

    pub(crate) fn map_mut(&mut self) -> Option<&mut Map> {
        match Rc::make_mut(&mut self.value) {
            Value::Map(map) => Some(map),
            _ => None,
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.map()?.get(key).filter(|it| !it.is_reset())
    }

    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.map_mut()?.get_mut(key).filter(|it| !it.is_reset())
    }

    pub(crate) fn size(&self) -> Size {
        let mut size = Size {
            nodes: 1,
            text_bytes: self.text().map_or(0, str::len),
            depth: 0,
        };
        let items = self.list().into_iter().flatten().map(|it| (0, it));
        let entries = self
            .map()
            .into_iter()
            .flatten()
            .map(|(key, it)| (key.len(), it));
        for (key_bytes, child) in items.chain(entries) {
            let child = child.size();
            size.nodes += child.nodes;
            size.text_bytes += key_bytes + child.text_bytes;
            size.depth = size.depth.max(child.depth + 1);
        }
        size
    }
}
