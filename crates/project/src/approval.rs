//! Builds run outside the broker, so what a sandbox may have changed is built only once the user agrees.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cofferdam_trust::Exposure;
use serde::{Deserialize, Serialize};

use crate::inputs::{Inputs, change_time};
use crate::{Project, ProjectError};

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Approval {
    /// The content that each file had when it was last built or agreed to.
    pub(crate) known: Inputs,
    /// What the last build read. Taking one away is a change too.
    pub(crate) used: BTreeSet<PathBuf>,
    /// Once found, a change stays suspect even if the file is written again on the host.
    pub(crate) suspect: BTreeSet<PathBuf>,
}

impl Approval {
    /// Of the files in use and `more`: those that a sandbox may have changed since they were approved.
    pub(crate) fn suspects(
        &self,
        more: &Inputs,
        project: &Project,
    ) -> Result<BTreeSet<PathBuf>, ProjectError> {
        let mut now = Inputs::of(&self.used, &self.known)?;
        now.extend(more);
        let paths = now.paths().chain(self.used.iter().cloned());
        let mut changed: BTreeSet<_> =
            paths.filter(|path| now.content(path) != self.known.content(path)).collect();
        if !changed.is_empty() {
            let exposure = Exposure::load(&project.folders)?;
            changed.retain(|path| {
                self.suspect.contains(path) || changed_by_sandbox(path, &project.location.root, &exposure)
            });
        }
        Ok(changed)
    }

    /// The approved content, with that of `inputs`.
    pub(crate) fn knowing(&self, inputs: &Inputs) -> Inputs {
        let mut known = self.known.still_present();
        known.extend(inputs);
        known
    }
}

impl Project {
    /// Fails if inputs were changed in a sandbox.
    pub fn require_approval(&self) -> Result<(), ProjectError> {
        if self.held.is_empty() { Ok(()) } else { Err(self.unapproved()) }
    }

    pub(crate) fn unapproved(&self) -> ProjectError {
        ProjectError::Unapproved(self.location.all_short(&self.held))
    }

    /// The configuration always counts, also before the first build.
    pub(crate) fn suspects(&self, more: &Inputs) -> Result<BTreeSet<PathBuf>, ProjectError> {
        let mut inputs = Inputs::of([&self.location.file], &self.record.approval.known)?;
        inputs.extend(more);
        self.record.approval.suspects(&inputs, self)
    }

    /// Remembers which inputs are suspect. Called after a run too, before the host can write over the evidence.
    pub fn note_changes(&self) -> Result<(), ProjectError> {
        if self.held.is_subset(&self.record.approval.suspect) {
            return Ok(());
        }
        self.record_file().update(|record| record.approval.suspect.extend(self.held.clone()))
    }

    pub(crate) fn approve(&self, inputs: &Inputs) -> Result<(), ProjectError> {
        let known = self.record.approval.knowing(inputs);
        let approval = Approval { known, used: inputs.paths().collect(), suspect: BTreeSet::new() };
        if approval == self.record.approval {
            return Ok(());
        }
        self.record_file().update(|record| record.approval = approval)
    }
}

/// Whether the entry was last changed, removed or moved into place while a sandbox could write there.
fn changed_by_sandbox(path: &Path, root: &Path, exposure: &Exposure) -> bool {
    let time = |path: &Path| path.symlink_metadata().ok().map(|metadata| change_time(&metadata));
    match time(path) {
        // Renaming a folder leaves the times of its files alone. The top itself cannot be renamed from inside.
        Some(own) => (path.ancestors().take_while(|part| *part != root))
            .any(|part| time(part).is_some_and(|time| time >= own && exposure.covers(part, time))),
        None => path.ancestors().find_map(time).is_some_and(|time| exposure.covers(path, time)),
    }
}
