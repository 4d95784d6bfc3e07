//! `cofferdam prune`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_image::{Builder, Settings};

use crate::context::Context;
use crate::teardown::Teardown;

/// Remove sandboxes whose worktree is gone, what crashes left behind, and our images that nothing uses
#[derive(Debug, clap::Args)]
pub(crate) struct Prune {
    /// Only list what would be removed
    #[arg(long)]
    dry_run: bool,
}

impl Prune {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let (folders, engine) = (context.folders()?, context.engine()?);
        let mut teardown = Teardown::new(context.json);
        for leftover in cofferdam_sandbox::leftovers(&folders, &engine)? {
            let (kind, name) = leftover.describe();
            let removed = if self.dry_run { Ok(()) } else { leftover.remove(&folders, &engine) };
            teardown.note(kind, &name, removed.map(|()| true));
        }
        if engine.check_builds().is_err() {
            return Ok(teardown.finish());
        }
        let sandboxes = cofferdam_sandbox::list(&folders).into_iter().flatten();
        let kept: Vec<String> = sandboxes.map(|status| status.image).collect();
        let settings = Settings::default();
        let builder = Builder::new(&engine, &folders.cache, &settings, &drop);
        for tag in builder.unused_images(&kept)? {
            let removed = if self.dry_run { Ok(()) } else { builder.remove_image(&tag) };
            teardown.note("image", &tag, removed.map(|()| true).map_err(Failure::from));
        }
        Ok(teardown.finish())
    }
}
