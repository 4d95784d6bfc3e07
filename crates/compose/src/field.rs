//! Walks a tree, and keeps track of the keys that nothing has read.

use std::fmt::Display;

use crate::error::{ComposeError, Result, excerpt};
use crate::node::Node;

/// A node and the keys that lead to it, such as `services.db.image`.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    pub(crate) key: String,
    pub(crate) node: &'a Node,
}

/// A mapping with fixed keys. [`crate::reader::Reader::finish`] names those that are left.
#[must_use]
pub(crate) struct Fields<'a> {
    parent: Field<'a>,
    taken: Vec<&'static str>,
}

impl<'a> Field<'a> {
    pub(crate) fn top(node: &'a Node) -> Self {
        Self {
            key: String::new(),
            node,
        }
    }

    pub(crate) fn child(&self, name: &str, node: &'a Node) -> Self {
        let dot = if self.key.is_empty() { "" } else { "." };
        Self {
            key: format!("{}{dot}{}", self.key, excerpt(name)),
            node,
        }
    }

    /// For a notice about this entry alone, and not its whole list.
    pub(crate) fn entry(&self) -> Self {
        let label = self
            .node
            .get("target")
            .unwrap_or(self.node)
            .text()
            .unwrap_or("…");
        Self {
            key: format!("{}[{}]", self.key, excerpt(label)),
            node: self.node,
        }
    }

    pub(crate) fn error(&self, why: impl Display) -> ComposeError {
        self.node.error(format!("{}: {why}", self.key))
    }

    pub(crate) fn invalid(&self, expected: &str) -> ComposeError {
        match self.node.text() {
            Some(text) => self.error(format!("`{}` is not {expected}", excerpt(text))),
            None => self.error(format!("this must be {expected}")),
        }
    }

    pub(crate) fn missing_file(&self) -> ComposeError {
        let name = excerpt(self.node.text().unwrap_or_default());
        self.error(format!("the file `{name}` does not exist"))
    }

    /// With its variables.
    pub(crate) fn written(&self) -> Result<&'a str> {
        self.node.text().ok_or_else(|| self.invalid("a string"))
    }

    pub(crate) fn items(&self) -> Result<Vec<Self>> {
        let list = self.node.list().ok_or_else(|| self.invalid("a list"))?;
        Ok(list
            .iter()
            .map(|node| Self {
                key: self.key.clone(),
                node,
            })
            .collect())
    }

    /// Of a mapping whose keys the author chooses.
    pub(crate) fn entries(&self) -> Result<Vec<(&'a str, Self)>> {
        self.expect_mapping()?;
        let entries = self
            .node
            .map()
            .into_iter()
            .flatten()
            .filter(|(_, it)| !it.is_reset());
        Ok(entries
            .map(|(name, node)| (name.as_str(), self.child(name, node)))
            .collect())
    }

    pub(crate) fn fields(&self) -> Result<Fields<'a>> {
        self.expect_mapping()?;
        Ok(Fields {
            parent: self.clone(),
            taken: Vec::new(),
        })
    }

    fn expect_mapping(&self) -> Result<()> {
        if self.node.map().is_none() && !self.node.is_null() {
            return Err(self.invalid("a mapping"));
        }
        Ok(())
    }
}

impl<'a> Fields<'a> {
    /// A null is as good as no key.
    pub(crate) fn take(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.taken.push(key);
        let node = self.parent.node.get(key).filter(|it| !it.is_null())?;
        Some(self.parent.child(key, node))
    }

    pub(crate) fn need(&mut self, key: &'static str) -> Result<Field<'a>> {
        self.take(key)
            .ok_or_else(|| self.parent.error(format!("`{key}` is missing")))
    }

    pub(crate) fn items(&mut self, key: &'static str) -> Result<Vec<Field<'a>>> {
        self.take(key).map_or(Ok(Vec::new()), |it| it.items())
    }

    pub(crate) fn entries(&mut self, key: &'static str) -> Result<Vec<(&'a str, Field<'a>)>> {
        self.take(key).map_or(Ok(Vec::new()), |it| it.entries())
    }

    pub(crate) fn fields(&mut self, key: &'static str) -> Result<Option<Self>> {
        self.take(key).map(|it| it.fields()).transpose()
    }

    /// Passes over keys that are in effect anyway, or mean nothing in a sandbox.
    pub(crate) fn ignore(&mut self, keys: &[&'static str]) {
        self.taken.extend(keys);
    }

    pub(crate) fn rest(self) -> Result<Vec<(&'a str, Field<'a>)>> {
        let mut entries = self.parent.entries()?;
        entries.retain(|(key, _)| !self.taken.contains(key) && !key.starts_with("x-"));
        Ok(entries)
    }
}
