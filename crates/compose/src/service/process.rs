//! `command`, `entrypoint` and `healthcheck`.

use crate::error::Result;
use crate::field::{Field, Fields};
use crate::reader::Reader;
use crate::reader::variables::Scope;
use crate::{Healthcheck, scalar};

pub(super) fn words(reader: &mut Reader, field: Option<Field>) -> Result<Option<Vec<String>>> {
    let Some(field) = field else { return Ok(None) };
    if field.node.text().is_none() {
        return list(reader, &field).map(Some);
    }
    let (command, is_cut) = first_command(&reader.text_in(&field, Scope::Host)?);
    if is_cut {
        let key = format!("{} from its first `;`, `&`, `|`, `<` or `>`", field.key);
        reader.no_effect(&Field { key, ..field }, "no shell runs it, so use `sh -c`")?;
    }
    let words = shlex::split(&command).ok_or_else(|| field.error("a quote is never closed"))?;
    Ok(Some(words))
}

fn list(reader: &mut Reader, field: &Field) -> Result<Vec<String>> {
    field
        .items()?
        .iter()
        .map(|it| reader.text_in(it, Scope::Host))
        .collect()
}

/// Compose stops at a shell's operator, and knows no comments.
fn first_command(text: &str) -> (String, bool) {
    let (mut command, mut quote, mut characters) = (String::new(), None, text.chars());
    while let Some(character) = characters.next() {
        match (character, quote) {
            ('\\', None | Some('"')) => {
                command.push('\\');
                command.extend(characters.next());
                continue;
            }
            ('"' | '\'', None) => quote = Some(character),
            (_, Some(open)) if open == character => quote = None,
            ('#', None) => command.push('\\'),
            (';' | '&' | '|' | '<' | '>', None) => {
                // The number in `2>` is part of the operator.
                let before = command.trim_end_matches(|it: char| it.is_ascii_digit());
                let has_number = character == '>' && before.ends_with(char::is_whitespace);
                return (if has_number { before.into() } else { command }, true);
            }
            _ => {}
        }
        command.push(character);
    }
    (command, false)
}

pub(super) fn healthcheck(reader: &mut Reader, fields: Option<Fields>) -> Result<Healthcheck> {
    let Some(mut fields) = fields else {
        return Ok(Healthcheck::default());
    };
    fields.ignore(&["start_interval"]);
    let disable = reader.parsed_in(
        fields.take("disable"),
        Scope::Host,
        "`true` or `false`",
        scalar::boolean,
    )?;
    let test = match fields.take("test") {
        _ if disable == Some(true) => Some(vec!["NONE".into()]),
        Some(test) => self::test(reader, &test)?,
        None => None,
    };
    let retries = |it: &str| it.parse().ok();
    let healthcheck = Healthcheck {
        test,
        interval: reader.duration(fields.take("interval"), Scope::Host)?,
        timeout: reader.duration(fields.take("timeout"), Scope::Host)?,
        start_period: reader.duration(fields.take("start_period"), Scope::Host)?,
        retries: reader.parsed_in(
            fields.take("retries"),
            Scope::Host,
            "a whole number",
            retries,
        )?,
    };
    reader.finish(fields)?;
    Ok(healthcheck)
}

fn test(reader: &mut Reader, field: &Field) -> Result<Option<Vec<String>>> {
    if field.node.text().is_some() {
        return Ok(Some(vec![
            "CMD-SHELL".into(),
            reader.text_in(field, Scope::Host)?,
        ]));
    }
    let test = list(reader, field)?;
    match test.first().map(String::as_str) {
        None => Ok(None),
        Some("CMD" | "CMD-SHELL" | "NONE") => Ok(Some(test)),
        Some(_) => Err(field.invalid("a list that starts with `CMD`, `CMD-SHELL` or `NONE`")),
    }
}
