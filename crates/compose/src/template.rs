//! The syntax of `$NAME` and `${NAME:-default}`.

use crate::error::excerpt;
use crate::limits::{Limit, MAX_DEPTH};

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum TemplateError {
    #[error(
        "a `${{` starts no variable: write `${{NAME}}` or `${{NAME:-default}}`, or `$$` for a dollar sign"
    )]
    Syntax,
    /// The message is the author's, as it is written.
    #[error("the variable {name} needs a value")]
    Required { name: String, message: String },
    #[error("the value of {0} holds a NUL character")]
    Nul(String),
    #[error(transparent)]
    Limit(#[from] Limit),
}

pub(crate) type Lookup<'a> = dyn FnMut(&str) -> Result<Option<String>, TemplateError> + 'a;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Expanded {
    pub(crate) text: String,
    /// The variables that had neither a value nor a default.
    pub(crate) unset: Vec<String>,
}

/// A variable is looked up only if the result depends on it.
pub(crate) fn expand(text: &str, lookup: &mut Lookup) -> Result<Expanded, TemplateError> {
    let mut expanded = Expanded::default();
    expanded.append(text, lookup, 0)?;
    Ok(expanded)
}

/// At the first `separator` that is outside any `${…}`.
pub(crate) fn split_once(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut rest = text;
    loop {
        rest = &rest[rest.find(['$', separator])?..];
        if let Some(after) = rest.strip_prefix(separator) {
            return Some((&text[..text.len() - rest.len()], after));
        }
        rest = match rest.strip_prefix("${") {
            Some(inside) => braced(inside)?.1,
            None => rest.strip_prefix("$$").unwrap_or(&rest[1..]),
        };
    }
}

impl Expanded {
    fn append(
        &mut self,
        mut text: &str,
        lookup: &mut Lookup,
        depth: usize,
    ) -> Result<(), TemplateError> {
        if depth > MAX_DEPTH {
            return Err(Limit::Depth.into());
        }
        while let Some((before, after)) = text.split_once('$') {
            self.text.push_str(before);
            if let Some(inside) = after.strip_prefix('{') {
                let (reference, rest) = braced(inside).ok_or(TemplateError::Syntax)?;
                self.substitute(reference, lookup, depth)?;
                text = rest;
            } else if let Some((name, rest)) = leading_name(after) {
                self.substitute(name, lookup, depth)?;
                text = rest;
            } else {
                self.text.push('$');
                text = after.strip_prefix('$').unwrap_or(after);
            }
        }
        self.text.push_str(text);
        Ok(())
    }

    fn substitute(
        &mut self,
        reference: &str,
        lookup: &mut Lookup,
        depth: usize,
    ) -> Result<(), TemplateError> {
        let (name, rest) = leading_name(reference).ok_or(TemplateError::Syntax)?;
        let (operator, word) = match rest.strip_prefix(':').unwrap_or(rest).split_at_checked(1) {
            Some(parts @ ("-" | "+" | "?", _)) => parts,
            _ if rest.is_empty() => ("", ""),
            _ => return Err(TemplateError::Syntax),
        };
        let value = lookup(name)?.filter(|it| !(it.is_empty() && rest.starts_with(':')));
        match (operator, value) {
            ("+", Some(_)) | ("-", None) => self.append(word, lookup, depth + 1)?,
            (_, Some(value)) => self.text.push_str(&value),
            ("?", None) => {
                return Err(TemplateError::Required {
                    name: excerpt(name),
                    message: excerpt(word),
                });
            }
            ("+", None) => {}
            (_, None) => self.unset.push(excerpt(name)),
        }
        Ok(())
    }
}

fn leading_name(text: &str) -> Option<(&str, &str)> {
    let rest = text.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || it == '_');
    let name = &text[..text.len() - rest.len()];
    name.starts_with(|it: char| !it.is_ascii_digit())
        .then_some((name, rest))
}

/// What comes before and after the matching brace, or else the last one.
fn braced(text: &str) -> Option<(&str, &str)> {
    let mut open = 1_usize;
    let matching = text.bytes().position(|it| {
        open = open + usize::from(it == b'{') - usize::from(it == b'}');
        open == 0
    });
    let end = matching.or_else(|| text.rfind('}'))?;
    Some((&text[..end], &text[end + 1..]))
}
