//! How large a document may be. Within these limits, all later work on it is quick.

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;

pub const MAX_DOCUMENT_BYTES: usize = 1 << 20;
/// What goes into an image's label must be read back by parsers that stop at 128.
const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 10_000;
/// Linux takes no argument or variable of twice this.
const MAX_STRING_BYTES: usize = 64 << 10;

/// The fault's offset, and what it is.
type Fault = (usize, String);

pub(super) fn check(top: &Value<'_>) -> Result<(), Fault> {
    visit(top, 1, &mut 0)
}

fn visit(value: &Value<'_>, depth: usize, count: &mut usize) -> Result<(), Fault> {
    *count += 1;
    if *count > MAX_VALUES {
        return Err((
            value.start(),
            format!("the file holds more than {MAX_VALUES} values"),
        ));
    }
    match value {
        Value::Object(_) | Value::Array(_) if depth > MAX_DEPTH => Err((
            value.start(),
            format!("this is nested more than {MAX_DEPTH} levels deep"),
        )),
        Value::Object(object) => object.properties.iter().try_for_each(|property| {
            string(property.name.as_str(), property.start())?;
            visit(&property.value, depth + 1, count)
        }),
        Value::Array(array) => array
            .elements
            .iter()
            .try_for_each(|item| visit(item, depth + 1, count)),
        Value::StringLit(text) => string(&text.value, text.start()),
        _ => Ok(()),
    }
}

fn string(text: &str, start: usize) -> Result<(), Fault> {
    if text.len() > MAX_STRING_BYTES {
        Err((
            start,
            format!("this string is longer than {} KiB", MAX_STRING_BYTES >> 10),
        ))
    } else if text.contains('\0') {
        Err((start, "a string cannot hold a NUL character".into()))
    } else {
        Ok(())
    }
}
