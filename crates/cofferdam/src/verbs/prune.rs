//! `cofferdam prune`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_image::Pruner;
use cofferdam_supervisor::Leftover;

use crate::context::Context;
use crate::teardown::Teardown;

/// Remove sandboxes whose worktree is gone, what crashes left behind, and our images that nothing
/// uses
#[derive(Debug, clap::Args)]
pub(crate) struct Prune {
    /// Only list what would be removed
    #[arg(long)]
    dry_run: bool,
}

impl Prune {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let (sandboxes, runtime) = (context.sandboxes()?, context.runtime()?);
        let mut teardown = Teardown::new(context.json);
        for leftover in Leftover::find(&sandboxes, runtime.as_ref())? {
            let (kind, name) = leftover.describe();
            let removed = if self.dry_run {
                Ok(())
            } else {
                leftover.remove(&sandboxes, runtime.as_ref())
            };
            teardown.note(kind, &name, removed.map(|()| true));
        }
        let Ok(builder) = runtime.builder() else {
            return Ok(teardown.finish());
        };
        let Some(pruner) = Pruner::new(builder, &sandboxes.folders)? else {
            if !context.json {
                crate::output::notice(
                    "images are kept, since a build or another prune is under way",
                );
            }
            return Ok(teardown.finish());
        };
        let kept: Vec<String> = sandboxes
            .list()
            .into_iter()
            .flatten()
            .flat_map(|status| {
                status
                    .services
                    .into_iter()
                    .map(|it| it.image)
                    .chain([status.image])
            })
            .collect();
        for tag in pruner.unused_images(&kept)? {
            let removed = if self.dry_run {
                Ok(())
            } else {
                pruner.remove_image(&tag)
            };
            teardown.note("image", &tag, removed.map(|()| true).map_err(Failure::from));
        }
        for name in pruner.collect(&kept, self.dry_run)? {
            teardown.note("image", &name, Ok(true));
        }
        Ok(teardown.finish())
    }
}
