//! What unquoted YAML, sizes and durations mean to Compose.

use std::time::Duration;

use crate::node::Value;

/// Compose reads a number and prints it again, so `3.10` is `3.1` and `010` is `8`.
pub(crate) fn resolve(text: String) -> Value {
    match text.as_str() {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "True" | "TRUE" | "False" | "FALSE" => Value::Text(text.to_lowercase()),
        _ => Value::Text(number(&text).unwrap_or(text)),
    }
}

fn number(text: &str) -> Option<String> {
    if !text.starts_with(|it: char| it.is_ascii_digit() || "+-.".contains(it)) {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    integer(&text).or_else(|| float(&text))
}

fn integer(text: &str) -> Option<String> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let (digits, radix) = (prefixes.into_iter())
        .find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)))?;
    let size = u64::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with('+'))?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    Some((sign * i128::from(size)).to_string())
}

/// As Go prints one.
fn float(text: &str) -> Option<String> {
    let number = text.parse::<f64>().ok().filter(|it| it.is_finite())?;
    let scientific = format!("{number:e}");
    let (digits, exponent) = scientific.split_once('e')?;
    Some(match exponent.parse::<i32>().ok()? {
        -4..6 => number.to_string(),
        exponent => format!("{digits}e{exponent:+03}"),
    })
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "y" | "yes" | "on" => Some(true),
        "false" | "n" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Such as `512m` or `1.5GB`. The units are powers of 1024.
pub(crate) fn bytes(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let text = text
        .strip_suffix("ib")
        .or(text.strip_suffix('b'))
        .unwrap_or(&text);
    let (number, power) = (['k', 'm', 'g', 't', 'p'].into_iter().zip(1..))
        .find_map(|(unit, power)| Some((text.strip_suffix(unit)?, power)))
        .unwrap_or((text, 0));
    let bytes = number.trim_end().parse::<f64>().ok()? * 1024_f64.powi(power);
    format!("{:.0}", bytes.floor()).parse().ok()
}

/// Such as `1m30s`. It is at most 292 years, as in Go, so that it can be added to a time.
pub(crate) fn duration(text: &str) -> Option<Duration> {
    let duration = humantime::parse_duration(Some(text).filter(|it| it.len() <= 20)?).ok()?;
    i64::try_from(duration.as_nanos())
        .is_ok()
        .then_some(duration)
}
