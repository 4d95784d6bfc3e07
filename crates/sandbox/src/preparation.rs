//! Commands that run before the user's, and the record of which have succeeded.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::Serialize;

use crate::name;
use crate::state::SandboxFolder;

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
    /// Once for each container.
    Create,
    Start,
    /// Before every `run`, also one that joins.
    Run,
}

fn markers(folder: &SandboxFolder, when: When) -> Option<PathBuf> {
    match when {
        When::Create => Some(folder.path().join("done-at-create")),
        When::Start => Some(folder.path().join("done-at-start")),
        When::Run => None,
    }
}

impl Step {
    /// The file that exists once this step has succeeded.
    pub(crate) fn marker(&self, folder: &SandboxFolder) -> Option<PathBuf> {
        let words = self.commands.iter().flatten().map(|word| word.as_bytes());
        let identity = [self.label.as_bytes()].into_iter().chain(words).collect::<Vec<_>>().join(&0);
        Some(markers(folder, self.when)?.join(name::digest(&identity)))
    }
}

/// Makes the steps of this kind due again.
pub(crate) fn reset(folder: &SandboxFolder, when: When) -> io::Result<()> {
    markers(folder, when).filter(|markers| markers.exists()).map_or(Ok(()), fs_err::remove_dir_all)
}
