//! Builds trees from YAML's events: aliases, merge keys and Compose's two tags.

use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use crate::error::{ComposeError, Result, excerpt};
use crate::limits::{Budget, Limit, MAX_DEPTH};
use crate::node::{Map, Merging, Node, Origin, Value};
use crate::scalar;

/// Those that are not empty.
pub(crate) fn documents(text: &str, origin: &Rc<Origin>, budget: &mut Budget) -> Result<Vec<Node>> {
    let events = Parser::new_from_str(text);
    let mut builder = Builder {
        source: text,
        events,
        origin,
        budget,
        anchors: HashMap::new(),
        line: 1,
    };
    let mut documents = Vec::new();
    while let Some(event) = builder.next()? {
        let document = builder.node(event, 0)?;
        if document.map().is_some() {
            documents.push(document);
        } else if !document.is_null() {
            return Err(document.error("the top level must be a mapping, with `services`"));
        }
    }
    Ok(documents)
}

struct Builder<'a> {
    source: &'a str,
    events: Parser<'a, StrInput<'a>>,
    origin: &'a Rc<Origin>,
    budget: &'a mut Budget,
    anchors: HashMap<usize, Node>,
    line: usize,
}

impl<'a> Builder<'a> {
    fn error(&self, why: impl Display) -> ComposeError {
        self.origin.error(Some(self.line), why)
    }

    fn spend(&mut self, nodes: usize, text_bytes: usize) -> Result<()> {
        self.budget
            .spend(nodes, text_bytes)
            .map_err(|it| self.error(it))
    }

    /// The event that starts the next node, or `None` at the end of a collection or of the text.
    fn next(&mut self) -> Result<Option<Event<'a>>> {
        for event in self.events.by_ref() {
            let (event, span) = event.map_err(|it| {
                let line = it.marker().line();
                let why = format!(
                    "invalid YAML: {}{}",
                    it.info(),
                    unseen_cause(self.source, line)
                );
                self.origin.error(Some(line), why)
            })?;
            self.line = span.start.line();
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                Event::Alias { .. }
                | Event::Scalar { .. }
                | Event::SequenceStart { .. }
                | Event::MappingStart { .. } => return Ok(Some(event)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Node> {
        if depth > MAX_DEPTH {
            return Err(self.error(Limit::Depth));
        }
        let line = self.line;
        let (value, anchor, tag) = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, depth),
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let text = self.text(&value)?;
                let is_string = tag
                    .as_ref()
                    .is_some_and(|it| it.core_suffix() == Some("str"));
                let is_plain = matches!(style, ScalarStyle::Plain { .. }) && !is_string;
                (
                    if is_plain {
                        scalar::resolve(text)
                    } else {
                        Value::Text(text)
                    },
                    anchor_id,
                    tag,
                )
            }
            Event::SequenceStart { anchor_id, tag, .. } => (self.list(depth)?, anchor_id, tag),
            Event::MappingStart { anchor_id, tag, .. } => (self.map(depth)?, anchor_id, tag),
            _ => return Err(self.error("invalid YAML: a value is missing")),
        };
        self.spend(1, 0)?;
        let merging = merging(tag.as_deref()).map_err(|it| self.origin.error(Some(line), it))?;
        let node = Node {
            value: Rc::new(value),
            merging,
            origin: self.origin.clone(),
            line,
        };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn text(&mut self, text: &str) -> Result<String> {
        if text.contains('\0') {
            return Err(self.error("a string holds a NUL character"));
        }
        self.spend(0, text.len())?;
        Ok(text.into())
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Node> {
        let node = self.anchors.get(&anchor).cloned();
        let node = node.ok_or_else(|| self.error("an alias is inside its own anchor"))?;
        let size = node.size();
        if depth + size.depth > MAX_DEPTH {
            return Err(self.error(Limit::Depth));
        }
        self.spend(size.nodes, size.text_bytes)?;
        Ok(node)
    }

    fn list(&mut self, depth: usize) -> Result<Value> {
        let mut list = Vec::new();
        while let Some(event) = self.next()? {
            list.push(self.node(event, depth + 1)?);
        }
        list.retain(|it| !it.is_reset());
        Ok(Value::List(list))
    }

    fn map(&mut self, depth: usize) -> Result<Value> {
        let mut map = Map::new();
        while let Some(event) = self.next()? {
            let key = self.key(event, depth + 1)?;
            if map.contains_key(&key) {
                return Err(self.error(format!("the key `{}` is there twice", excerpt(&key))));
            }
            let event = self.next()?;
            let event = event.ok_or_else(|| self.error("invalid YAML: a value is missing"))?;
            map.insert(key, self.node(event, depth + 1)?);
        }
        if let Some(merged) = map.shift_remove("<<") {
            for source in merged.list().unwrap_or(std::slice::from_ref(&merged)) {
                let why = "`<<` takes a mapping, or a list of mappings";
                for (key, node) in source.map().ok_or_else(|| merged.error(why))? {
                    map.entry(key.clone()).or_insert_with(|| node.clone());
                }
            }
        }
        Ok(Value::Map(map))
    }

    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<String> {
        if let Event::Scalar {
            value,
            anchor_id: 0,
            ..
        } = &event
        {
            return self.text(value);
        }
        let key = self.node(event, depth)?;
        key.text()
            .map(String::from)
            .ok_or_else(|| key.error("a key must be a string"))
    }
}

/// Text that is pasted from a web page may look right, and fail on that line or the next.
fn unseen_cause(source: &str, line: usize) -> String {
    let mut near = source
        .lines()
        .zip(1..)
        .take(line)
        .skip(line.saturating_sub(2));
    near.find(|(text, _)| text.contains('\u{a0}'))
        .map(|(_, line)| format!(" (line {line} has a no-break space)"))
        .unwrap_or_default()
}

fn merging(tag: Option<&Tag>) -> Result<Merging, String> {
    let Some(tag) = tag else {
        return Ok(Merging::Merge);
    };
    match (tag.parts(), tag.core_suffix()) {
        (("!", "reset"), _) => Ok(Merging::Reset),
        (("!", "override"), _) => Ok(Merging::Override),
        (_, Some(_)) => Ok(Merging::Merge),
        _ => Err(format!(
            "the tag `{}` is unknown: Compose has `!reset` and `!override`",
            excerpt(&tag.original())
        )),
    }
}
