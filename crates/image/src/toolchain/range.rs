//! Version numbers, and the ranges of them that npm, pip and Poetry write.

use std::fmt;

/// One to three numbers. A shorter version stands for its newest release.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Version(Vec<u32>);

type Point = [u32; 3];

impl Version {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let number = |part: &str| {
            let is_plain = part.len() <= 4 && part.bytes().all(|byte| byte.is_ascii_digit());
            part.parse().ok().filter(|_| is_plain)
        };
        let parts = text.strip_prefix('v').unwrap_or(text).split('.');
        let parts = parts.take_while(|part| !matches!(*part, "x" | "X" | "*"));
        let numbers: Vec<u32> = parts.map(number).collect::<Option<_>>()?;
        (1..=3).contains(&numbers.len()).then_some(Self(numbers))
    }

    pub(super) fn numbers(&self) -> &[u32] {
        &self.0
    }

    fn point(&self, missing: u32) -> Point {
        std::array::from_fn(|place| self.0.get(place).copied().unwrap_or(missing))
    }

    /// The newest release that shares its first `count` numbers.
    fn newest(&self, count: usize) -> Point {
        Self(self.0.iter().take(count).copied().collect()).point(u32::MAX)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(u32::to_string)).join("."))
    }
}

/// Its alternatives.
#[derive(Debug)]
pub(super) struct Range(Vec<Span>);

#[derive(Debug, Default)]
struct Span {
    from: Option<Version>,
    up_to: Vec<Point>,
    below: Vec<Point>,
}

impl Range {
    pub(super) fn parse(text: &str) -> Option<Self> {
        text.split("||")
            .map(Span::parse)
            .collect::<Option<_>>()
            .map(Self)
    }

    pub(super) fn admits(&self, version: &Version) -> bool {
        let point = version.point(u32::MAX);
        self.0.iter().any(|span| {
            span.from.iter().all(|from| from.point(0) <= point)
                && span.up_to.iter().all(|end| point <= *end)
                && span.below.iter().all(|end| point < *end)
        })
    }

    /// Where its last alternative starts.
    pub(super) fn start(&self) -> Option<&Version> {
        self.0
            .iter()
            .filter_map(|span| span.from.as_ref())
            .max_by_key(|from| from.point(0))
    }
}

impl Span {
    fn parse(text: &str) -> Option<Self> {
        let text = text.replace(" - ", " <=");
        let mut rest = text.trim();
        let mut span = Self::default();
        while !rest.is_empty() {
            let after = rest.trim_start_matches(['<', '>', '=', '~', '^', '!']);
            let operator = &rest[..rest.len() - after.len()];
            let (number, more) = after
                .trim_start()
                .split_once([' ', ','])
                .unwrap_or((after.trim(), ""));
            rest = more.trim_start_matches([' ', ',']);
            // The first half of `1 - 2` has no upper end of its own.
            let operator = if operator.is_empty() && rest.starts_with("<=") {
                ">="
            } else {
                operator
            };
            span.narrow(operator, Version::parse(number)?)?;
        }
        Some(span)
    }

    fn narrow(&mut self, operator: &str, version: Version) -> Option<()> {
        let length = version.0.len();
        match operator {
            "" | "=" | "==" | "===" | "<=" => self.up_to.push(version.newest(length)),
            "^" => self.up_to.push(version.newest(1)),
            "~" => self.up_to.push(version.newest(2)),
            "~=" => self.up_to.push(version.newest(length - 1)),
            "<" => self.below.push(version.point(0)),
            ">" | ">=" | "!=" => {}
            _ => return None,
        }
        if !matches!(operator, "<" | "<=" | "!=") {
            self.from = Some(version);
        }
        Some(())
    }
}
