//! Goes back to a checkpoint, and sets aside again what would run on the host.

use std::path::Path;

use super::record::Record;
use crate::checkpoint::{Checkpoints, Moment, Restored};
use crate::error::Result;
use crate::inspect::survey::Surveyor;
use crate::repo::repository::Repository;

/// To the checkpoint `id`, or else the newest that differs. `shared` is as in an
/// [`crate::IsolationPlan`].
pub fn undo(
    shared: &Path,
    workspace: &Path,
    repository: Option<&Repository>,
    id: Option<u64>,
) -> Result<Restored> {
    let mut record = Record {
        workspace: workspace.to_owned(),
        masked: repository
            .iter()
            .flat_map(|it| it.siblings().into_iter().chain([it.common_dir.clone()]))
            .collect(),
        ..Record::default()
    };
    let mut surveyor = Surveyor::default();
    record.take_inventory(&mut surveyor, Vec::new());
    let mut restored = Checkpoints::of(shared, workspace, repository).restore(id)?;
    // Any other holds only what the user had, or what was left after an inspection.
    if matches!(
        restored.to.moment,
        Moment::Prompt | Moment::Turn | Moment::Undo
    ) {
        record.inspect(&mut surveyor);
        restored
            .warnings
            .extend(record.summary.to_string().lines().map(str::to_owned));
    }
    Ok(restored)
}
