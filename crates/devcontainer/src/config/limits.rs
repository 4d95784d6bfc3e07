//! How large a document may be. Within these limits, all later work on it is quick.

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;

pub const MAX_DOCUMENT_BYTES: usize = 1 << 20;
/// What goes into an image's label must be read back by parsers that stop at 128.
const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 10_000;
/// Linux takes no argument or variable of twice this.
const MAX_STRING_BYTES: usize = 64 << 10;

/// What is left for the metadata of all Features together, or for all the entries of a label.
#[derive(Debug)]
pub struct Allowance {
    values: usize,
    bytes: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("with the others, it has more than 2 MiB of text, or {} values and variables", 2 * MAX_VALUES)]
pub struct OverAllowance;

impl Default for Allowance {
    fn default() -> Self {
        Self {
            values: 2 * MAX_VALUES,
            bytes: 2 * MAX_DOCUMENT_BYTES,
        }
    }
}

impl Allowance {
    pub fn take(&mut self, value: &serde_json::Value) -> Result<(), OverAllowance> {
        let text = value.as_str().unwrap_or_default();
        self.spend(1 + variables(text), text.len())?;
        for (key, member) in value.as_object().into_iter().flatten() {
            self.spend(0, key.len())?;
            self.take(member)?;
        }
        (value.as_array().into_iter().flatten()).try_for_each(|item| self.take(item))
    }

    fn spend(&mut self, values: usize, bytes: usize) -> Result<(), OverAllowance> {
        self.values = self.values.checked_sub(values).ok_or(OverAllowance)?;
        self.bytes = self.bytes.checked_sub(bytes).ok_or(OverAllowance)?;
        Ok(())
    }
}

/// Each may grow to the length of a path.
fn variables(text: &str) -> usize {
    text.matches("${").count()
}

/// The fault's offset, and what it is.
type Fault = (usize, String);

pub(super) fn check(top: &Value<'_>) -> Result<(), Fault> {
    visit(top, 1, &mut 0)
}

fn visit(value: &Value<'_>, depth: usize, count: &mut usize) -> Result<(), Fault> {
    *count += 1 + value
        .as_string_lit()
        .map_or(0, |text| variables(&text.value));
    if *count > MAX_VALUES {
        return Err((
            value.start(),
            format!("the file holds more than {MAX_VALUES} values and variables"),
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
