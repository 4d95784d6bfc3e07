//! The syntax of env files.

pub(crate) struct Entry<'a> {
    pub(crate) line: usize,
    pub(crate) name: &'a str,
    pub(crate) value: Assigned,
}

pub(crate) enum Assigned {
    /// The name stands alone.
    Inherited,
    Literal(String),
    Template(String),
}

/// It quotes nothing, since any part of the file may be a secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DotenvError {
    #[error("the line is not `NAME=VALUE`")]
    Name,
    #[error("a quote is never closed")]
    Quote,
    #[error("a value holds a NUL character")]
    Nul,
}

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Compose,
    /// As `docker run --env-file`: no quotes, escapes or variables.
    Raw,
}

pub(crate) struct Entries<'a> {
    rest: &'a str,
    format: Format,
    /// Of the entry that is being read.
    pub(crate) line: usize,
}

impl<'a> Entries<'a> {
    pub(crate) fn new(text: &'a str, format: Format) -> Self {
        Self {
            rest: text,
            format,
            line: 1,
        }
    }

    pub(crate) fn next(&mut self) -> Result<Option<Entry<'a>>, DotenvError> {
        self.skip_to(self.rest.trim_start());
        while self.rest.starts_with('#') {
            self.skip_to(first_line(self.rest).1.trim_start());
        }
        if self.rest.is_empty() {
            return Ok(None);
        }
        let (name, value, rest) = match self.format {
            Format::Compose => entry(self.rest)?,
            Format::Raw => raw_entry(self.rest),
        };
        let is_allowed = |it: char| it.is_alphanumeric() || "_.-[]".contains(it);
        if name.is_empty() || !name.chars().all(is_allowed) {
            return Err(DotenvError::Name);
        }
        let line = self.line;
        self.skip_to(rest);
        Ok(Some(Entry { line, name, value }))
    }

    fn skip_to(&mut self, rest: &'a str) {
        self.line += self.rest[..self.rest.len() - rest.len()]
            .matches('\n')
            .count();
        self.rest = rest;
    }
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn is_blank(character: char) -> bool {
    character.is_whitespace() && character != '\n'
}

fn raw_entry(text: &str) -> (&str, Assigned, &str) {
    let (line, rest) = first_line(text);
    match line.split_once('=') {
        Some((name, value)) => (name, Assigned::Literal(value.into()), rest),
        None => (line, Assigned::Inherited, rest),
    }
}

fn entry(text: &str) -> Result<(&str, Assigned, &str), DotenvError> {
    let text = text
        .strip_prefix("export")
        .filter(|it| it.starts_with(is_blank))
        .unwrap_or(text);
    let (name, rest) = text.split_at(text.find(['=', ':', '\n']).unwrap_or(text.len()));
    let Some(rest) = rest.strip_prefix(['=', ':']) else {
        return Ok((name.trim(), Assigned::Inherited, rest));
    };
    let rest = rest.trim_start_matches(is_blank);
    let (value, rest) = if let Some(inside) = rest.strip_prefix('\'') {
        let (value, rest) = quoted(inside, '\'')?;
        (Assigned::Literal(value), rest)
    } else if let Some(inside) = rest.strip_prefix('"') {
        let (value, rest) = quoted(inside, '"')?;
        (Assigned::Template(unescape(&value)?), rest)
    } else {
        let (line, rest) = first_line(rest);
        let value = line.split_once(" #").map_or(line, |it| it.0);
        (Assigned::Template(value.trim_end().into()), rest)
    };
    Ok((name.trim(), value, rest))
}

/// Up to the closing quote. Of the escapes, only that of the quote is resolved.
fn quoted(text: &str, quote: char) -> Result<(String, &str), DotenvError> {
    let (mut value, mut characters) = (String::new(), text.chars());
    loop {
        match characters.next().ok_or(DotenvError::Quote)? {
            '\\' => match characters.next().ok_or(DotenvError::Quote)? {
                escaped if escaped == quote => value.push(quote),
                escaped => value.extend(['\\', escaped]),
            },
            last if last == quote => return Ok((value, characters.as_str())),
            other => value.push(other),
        }
    }
}

fn unescape(mut text: &str) -> Result<String, DotenvError> {
    const ESCAPES: [(char, &str); 9] = [
        ('a', "\x07"),
        ('b', "\x08"),
        ('f', "\x0c"),
        ('n', "\n"),
        ('r', "\r"),
        ('t', "\t"),
        ('v', "\x0b"),
        ('\\', "\\"),
        ('$', "$$"),
    ];
    let mut value = String::new();
    while let Some((before, after)) = text.split_once('\\') {
        value.push_str(before);
        let octal = after.get(..4).filter(|it| it.starts_with('0'));
        if let Some(code) = octal.and_then(|it| u8::from_str_radix(it, 8).ok()) {
            value.push(code.into());
            text = &after[4..];
        } else if let Some((_, meaning)) = ESCAPES.iter().find(|it| after.starts_with(it.0)) {
            value.push_str(meaning);
            text = &after[1..];
        } else {
            value.push('\\');
            text = after;
        }
    }
    value.push_str(text);
    if value.contains('\0') {
        Err(DotenvError::Nul)
    } else {
        Ok(value)
    }
}
