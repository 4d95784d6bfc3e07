//! Commands that run before the user's, and the record of which have succeeded.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use cofferdam_spec::{Step, When};

use crate::name;
use crate::state::SandboxFolder;

fn markers(folder: &SandboxFolder, when: When) -> Option<PathBuf> {
    match when {
        When::Create => Some(folder.path().join("done-at-create")),
        When::Start => Some(folder.path().join("done-at-start")),
        When::Run => None,
    }
}

/// The file that exists once this step has succeeded.
pub(crate) fn marker(step: &Step, folder: &SandboxFolder) -> Option<PathBuf> {
    let words = step.commands.iter().flatten().map(|word| word.as_bytes());
    let identity = [step.label.as_bytes()].into_iter().chain(words).collect::<Vec<_>>().join(&0);
    Some(markers(folder, step.when)?.join(name::digest(&identity)))
}

/// Makes the steps of this kind due again.
pub(crate) fn reset(folder: &SandboxFolder, when: When) -> io::Result<()> {
    markers(folder, when).filter(|markers| markers.exists()).map_or(Ok(()), fs_err::remove_dir_all)
}
