//! The form that every failure takes on its way to the user, and the debug log.

pub mod log;

use std::borrow::Cow;
use std::error::Error;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A typed error that programs can match on, and that tells a person what to do next.
pub trait Diagnose: Error + Send + Sync + 'static {
    /// A `snake_case` name that stays the same in every release.
    fn code(&self) -> &'static str;

    /// The next step, as one sentence.
    fn hint(&self) -> String;

    /// Further members of the JSON form.
    fn details(&self) -> Vec<(&'static str, Value)> {
        Vec::new()
    }
}

/// Any [`Diagnose`] error, reduced to what is shown.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(description = "`code` is stable. Some codes bring further members.")]
pub struct Failure {
    pub code: Cow<'static, str>,
    pub message: String,
    pub hint: String,
    #[serde(flatten)]
    pub details: Box<Map<String, Value>>,
    /// The error that this was made from, unless that was in another process.
    #[serde(skip)]
    pub cause: Option<Arc<dyn Error + Send + Sync>>,
}

impl<E: Diagnose> From<E> for Failure {
    fn from(error: E) -> Self {
        Self {
            code: error.code().into(),
            message: error.to_string(),
            hint: error.hint(),
            details: Box::new(
                error
                    .details()
                    .into_iter()
                    .map(|(key, value)| (key.to_owned(), value))
                    .collect(),
            ),
            cause: Some(Arc::new(error)),
        }
    }
}

impl Failure {
    /// Names the log that tells how it came about.
    pub fn with_log(mut self, path: &Path) -> Self {
        self.details
            .insert("log".into(), path.to_string_lossy().into());
        self
    }

    pub fn log_file(&self) -> Option<&str> {
        self.details.get("log")?.as_str()
    }

    /// Logs it, with each cause that its message does not hold.
    pub fn log(&self) {
        tracing::debug!("error[{}]: {}", self.code, self.message);
        let first = self.cause.as_deref().map(|cause| cause as &dyn Error);
        for cause in std::iter::successors(first, |&cause| cause.source()).map(ToString::to_string)
        {
            if !self.message.contains(cause.trim_end()) {
                tracing::debug!("caused by: {cause}");
            }
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "error[{}]: {}\n  hint: {}",
            self.code,
            printable(&self.message),
            printable(&self.hint)
        )?;
        self.log_file()
            .map_or(Ok(()), |path| write!(f, "\n  log: {}", printable(path)))
    }
}

/// Escapes the characters that a terminal would obey, and keeps line breaks and tabs.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && !matches!(c, '\n' | '\t')) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_controls_are_shown_not_obeyed() {
        assert_eq!(
            printable("a\x1b]0;x\x07\r\u{9b}\u{202e}"),
            r"a\u{1b}]0;x\u{7}\r\u{9b}\u{202e}"
        );
        assert_eq!(printable("größe\t'日本'\n"), "größe\t'日本'\n");
    }
}
