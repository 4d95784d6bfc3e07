//! Which of the steps before the user's command have succeeded.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use cofferdam_spec::{Step, When};

use super::folder::SandboxFolder;

fn markers(folder: &SandboxFolder, when: When) -> Option<PathBuf> {
    match when {
        When::Once => Some(folder.path().join("done-once")),
        When::Create => Some(folder.path().join("done-at-create")),
        When::Start => Some(folder.path().join("done-at-start")),
        When::Run => None,
    }
}

/// The file that exists once this step has succeeded.
pub(crate) fn marker(step: &Step, folder: &SandboxFolder) -> Option<PathBuf> {
    let words = step.commands.iter().flatten().map(|word| word.as_bytes());
    let identity = [step.label.as_bytes()]
        .into_iter()
        .chain(words)
        .collect::<Vec<_>>()
        .join(&0);
    Some(markers(folder, step.when)?.join(cofferdam_store::digest(identity, 12)))
}

/// Makes the steps of this kind due again.
pub(crate) fn reset(folder: &SandboxFolder, when: When) -> io::Result<()> {
    markers(folder, when).map_or(Ok(()), |markers| {
        cofferdam_store::files::remove_around(&markers, std::slice::from_ref(&markers))
    })
}
