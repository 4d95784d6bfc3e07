//! Why a stack cannot be loaded.

use std::fmt::Display;
use std::path::{Path, PathBuf};

pub(crate) type Result<T, E = ComposeError> = std::result::Result<T, E>;

/// It quotes Compose files as they are written, and never a variable's value.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {why}", file.display(), line.map(|it| format!(":{it}")).unwrap_or_default())]
pub struct ComposeError {
    pub file: PathBuf,
    pub line: Option<usize>,
    pub why: String,
}

impl ComposeError {
    pub(crate) fn new(file: &Path, line: Option<usize>, why: impl Display) -> Self {
        Self {
            file: file.into(),
            line,
            why: why.to_string(),
        }
    }
}

impl cofferdam_diagnostic::Diagnose for ComposeError {
    fn code(&self) -> &'static str {
        "compose_invalid"
    }

    fn hint(&self) -> String {
        "correct that file".into()
    }
}

/// As much of a file's text as belongs in a message, on one line.
pub(crate) fn excerpt(text: &str) -> String {
    let mut characters = text
        .chars()
        .map(|it| if it.is_control() { ' ' } else { it });
    let start = String::from_iter(characters.by_ref().take(100));
    if characters.next().is_some() {
        start + "…"
    } else {
        start
    }
}
