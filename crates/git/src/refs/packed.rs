//! A `packed-refs` file. It can hold very many refs, so each stays a span of its text.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::names::{MAX_NAME, Oid, Scope, is_ref_name};
use crate::disk::spelling;

const HEADER: &str = "# pack-refs with: sorted \n";
/// Spellings do not sort as their bytes do.
const UNSORTED_HEADER: &str = "# pack-refs with: \n";

#[derive(Debug, Default)]
pub(crate) struct Packed {
    text: String,
    /// The file's bytes, if `text` is only their spelling.
    raw: Option<Vec<u8>>,
    /// In the order of their names, each of which comes once.
    lines: Vec<Line>,
    /// Whether the file was cut short, or has a line that cannot be taken for a ref.
    pub(crate) is_damaged: bool,
}

#[derive(Debug)]
struct Line {
    start: usize,
    name: Range<usize>,
    oid: OnceLock<Option<Box<Oid>>>,
}

impl Line {
    fn new(start: usize, oid: &str, name: &str) -> Self {
        let from = start + oid.len() + 1;
        Self {
            start,
            name: from..from + name.len(),
            oid: OnceLock::new(),
        }
    }

    fn name<'a>(&self, text: &'a str) -> &'a str {
        &text[self.name.clone()]
    }

    fn digits<'a>(&self, text: &'a str) -> &'a str {
        &text[self.start..self.name.start - 1]
    }
}

impl Packed {
    /// Leaves out the lines that hold no ref of `scope`. Of two for one name, the later counts.
    pub(crate) fn parse(source: Vec<u8>, scope: &Scope) -> Arc<Self> {
        let (text, raw) = match String::from_utf8(source) {
            Ok(text) if !text.contains('\\') => (text, None),
            source => {
                let raw = source.map_or_else(|error| error.into_bytes(), String::into_bytes);
                (spelling::spell(&raw).into_owned(), Some(raw))
            }
        };
        let mut is_damaged = !text.ends_with('\n');
        let (mut lines, mut start) = (Vec::new(), 0);
        for line in text.split_inclusive('\n') {
            if let Some((oid, name)) = line.trim_end_matches(['\r', '\n']).split_once(' ')
                && Oid::is_valid(oid)
                && name.len() <= MAX_NAME
                && is_ref_name(name)
            {
                lines.extend(scope.covers(name).then(|| Line::new(start, oid, name)));
            } else {
                is_damaged |= !line.starts_with(['#', '^']);
            }
            start += line.len();
        }
        if !lines.is_sorted_by(|one, next| one.name(&text) < next.name(&text)) {
            lines.reverse();
            lines.sort_by_key(|line| line.name(&text));
            lines.dedup_by_key(|line| line.name(&text));
        }
        Arc::new(Self {
            text,
            raw,
            lines,
            is_damaged,
        })
    }

    /// A new file with these refs changed. `None` leaves one out.
    pub(crate) fn with(&self, changes: &BTreeMap<&str, Option<&Oid>>) -> Arc<Self> {
        let mut text = String::with_capacity(HEADER.len() + self.text.len());
        let mut lines = Vec::with_capacity(self.lines.len() + changes.len());
        text.push_str(HEADER);
        let mut add = |(name, oid): (&str, &str)| {
            lines.push(Line::new(text.len(), oid, name));
            text.extend([oid, " ", name, "\n"]);
        };
        let mut old = self.entries().peekable();
        for (name, oid) in changes {
            while let Some(earlier) = old.next_if(|(earlier, _)| earlier < name) {
                add(earlier);
            }
            old.next_if(|(same, _)| same == name);
            if let Some(oid) = oid {
                add((name, oid.as_str()));
            }
        }
        for later in old {
            add(later);
        }
        let raw = text.contains('\\').then(|| {
            [
                UNSORTED_HEADER.as_bytes(),
                &spelling::bytes(&text[HEADER.len()..]),
            ]
            .concat()
        });
        Arc::new(Self {
            text,
            raw,
            is_damaged: false,
            lines,
        })
    }

    /// Parses `source` only if it is not what this was parsed from.
    pub(crate) fn refresh(self: &mut Arc<Self>, source: Vec<u8>, scope: &Scope) -> Arc<Self> {
        if self.source() != source {
            *self = Self::parse(source, scope);
        }
        self.clone()
    }

    pub(crate) fn source(&self) -> &[u8] {
        self.raw.as_deref().unwrap_or(self.text.as_bytes())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Oid> {
        let line = self
            .lines_from(name)
            .first()
            .filter(|line| line.name(&self.text) == name)?;
        line.oid
            .get_or_init(|| Oid::parse(line.digits(&self.text)).map(Box::new))
            .as_deref()
    }

    /// Each name with its object id, in order.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.lines
            .iter()
            .map(|line| (line.name(&self.text), line.digits(&self.text)))
    }

    /// The names that sort no earlier than `first`.
    pub(crate) fn names_from(&self, first: &str) -> impl Iterator<Item = &str> {
        self.lines_from(first)
            .iter()
            .map(|line| line.name(&self.text))
    }

    fn lines_from(&self, first: &str) -> &[Line] {
        &self.lines[self
            .lines
            .partition_point(|line| line.name(&self.text) < first)..]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(source: impl Into<Vec<u8>>) -> Arc<Packed> {
        Packed::parse(
            source.into(),
            &Scope {
                parking: "refs/cofferdam/box/".into(),
            },
        )
    }

    fn map_of(packed: &Packed) -> Vec<(String, String)> {
        packed
            .names_from("")
            .map(|name| (name.to_owned(), packed.get(name).unwrap().to_string()))
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]
        #[test]
        fn it_acts_as_a_map_whatever_the_order_of_its_lines(
            lines in prop::collection::vec(("refs/[aé]{1,2}(/a)?", "1{40}|2{40}|3{64}"), 0..12),
            changes in prop::collection::btree_map("refs/[aéz]{1,2}", prop::option::of("4{40}"), 0..6),
        ) {
            let packed = parse(lines.iter().map(|(name, oid)| format!("{oid} {name}\n^{oid}\n")).collect::<String>());
            let mut expected: BTreeMap<String, String> = lines.into_iter().collect();
            prop_assert_eq!(map_of(&packed), Vec::from_iter(expected.clone()));

            let oids: Vec<_> = changes.values().map(|oid| Oid::parse(oid.as_ref()?)).collect();
            let changed = packed.with(&changes.keys().map(String::as_str).zip(oids.iter().map(Option::as_ref)).collect());
            for (name, oid) in changes {
                expected.remove(&name);
                prop_assert_eq!(changed.get(&name).is_some(), oid.is_some());
                expected.extend(oid.map(|oid| (name, oid)));
            }
            prop_assert_eq!(map_of(&changed), Vec::from_iter(expected));
            prop_assert_eq!(map_of(&parse(changed.source())), map_of(&changed));
        }
    }

    #[test]
    fn lines_that_hold_no_shared_ref_are_left_out() {
        let oid = "1".repeat(40);
        let names = [
            "refs/stash",
            "refs/cofferdam/other/x",
            "refs/heads/../x",
            "HEAD",
            "refs/heads/kept\r",
        ];
        let text =
            names.map(|name| format!("{oid} {name}\n")).concat() + "\n123 refs/heads/short\n";
        let source = [text.as_bytes(), oid.as_bytes(), b" refs/tags/caf\xe9"].concat();
        let packed = parse(source.clone());
        assert_eq!(
            Vec::from_iter(packed.names_from("")),
            ["refs/heads/kept", r"refs/tags/caf\351"]
        );
        assert_eq!(packed.source(), source);
    }
}
