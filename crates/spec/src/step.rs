//! Commands that run before the user's.

use std::ffi::OsString;

use serde::Serialize;

/// It runs in the command's folder with the command's variables, and its output goes to stderr.
#[derive(Debug, Clone)]
pub struct Step {
    /// What to call it in messages.
    pub label: String,
    pub when: When,
    pub as_root: bool,
    /// Whether the run goes on, with a notice, if it fails.
    pub optional: bool,
    /// These run at the same time, and all are awaited.
    pub commands: Vec<Vec<OsString>>,
}

/// A step that fails is tried again at the next run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum When {
    /// Once for each sandbox.
    Once,
    /// Once for each container.
    Create,
    Start,
    /// Before every `run`, also one that joins.
    Run,
}
