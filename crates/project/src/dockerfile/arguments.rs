//! The values of a Dockerfile's `ARG`s, and their expansion.

use std::collections::HashMap;

/// Of all that variables put in, since each `ARG` can double the last.
const MAX_BYTES: usize = 256 << 10;
const MAX_DEPTH: usize = 32;

#[derive(Default)]
pub(super) struct Arguments {
    values: HashMap<String, String>,
    spent: usize,
}

impl Arguments {
    pub(super) fn declare(
        &mut self,
        name: &str,
        given: Option<&String>,
        default: Option<&str>,
    ) -> Result<(), String> {
        let value = match (given, default) {
            (Some(given), _) => self.spend(given.clone())?,
            (None, Some(default)) => self.expand(default)?,
            (None, None) => return Ok(()),
        };
        self.values.insert(name.to_owned(), value);
        Ok(())
    }

    /// Expands `$NAME`, `${NAME}`, `${NAME:-word}` and `${NAME:+word}`, and the last two without
    /// their colon.
    pub(super) fn expand(&mut self, mut text: &str) -> Result<String, String> {
        self.word(&mut text, 0)
    }

    /// Takes a word from the start of `rest`. Within braces, it ends after the closing one.
    fn word(&mut self, rest: &mut &str, depth: usize) -> Result<String, String> {
        if depth > MAX_DEPTH {
            return Err(format!(
                "its variables are nested more than {MAX_DEPTH} deep"
            ));
        }
        let mut word = String::new();
        while let Some(at) = rest.find(|c| c == '$' || (c == '}' && depth > 0)) {
            let is_end = rest[at..].starts_with('}');
            word.push_str(&rest[..at]);
            *rest = &rest[at + 1..];
            if is_end {
                return Ok(word);
            }
            word.push_str(&self.variable(rest, depth)?);
        }
        Ok(word + std::mem::take(rest))
    }

    /// `rest` starts after the `$`.
    fn variable(&mut self, rest: &mut &str, depth: usize) -> Result<String, String> {
        let is_braced = take(rest, '{');
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let name;
        (name, *rest) = rest.split_at(end.unwrap_or(rest.len()));
        if is_braced {
            let empty_is_unset = take(rest, ':');
            let is_set =
                (self.values.get(name)).is_some_and(|it| !(empty_is_unset && it.is_empty()));
            let takes_word = if take(rest, '-') {
                !is_set
            } else {
                take(rest, '+') && is_set
            };
            let word = self.word(rest, depth + 1)?;
            if takes_word {
                return Ok(word);
            }
        }
        self.spend(self.values.get(name).cloned().unwrap_or_default())
    }

    fn spend(&mut self, value: String) -> Result<String, String> {
        self.spent += value.len();
        if self.spent > MAX_BYTES {
            return Err(format!(
                "its variables expand to more than {} KiB",
                MAX_BYTES >> 10
            ));
        }
        Ok(value)
    }
}

fn take(rest: &mut &str, mark: char) -> bool {
    rest.strip_prefix(mark).map(|after| *rest = after).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_may_hold_another_variable() {
        let mut arguments = Arguments::default();
        arguments.declare("B", None, Some("b")).unwrap();
        let expanded = arguments.expand("${A:-${B}:${C:-1}}/${B:+<$B>}${B:-${B}}}");
        assert_eq!(expanded.unwrap(), "b:1/<b>b}");
    }
}
