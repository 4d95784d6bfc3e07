//! The options that compose an image.

use cofferdam_diagnostic::Failure;
use cofferdam_engine::Engine;
use cofferdam_sandbox::Profile;

use crate::context::Context;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Image")]
pub(crate) struct ImageOptions {
    /// Build on this base
    #[arg(long, value_name = "REF")]
    base: Option<String>,
}

impl ImageOptions {
    /// The ID of the image, built if need be. A `dry_run` builds nothing, and gives a name to show.
    pub(crate) fn for_run(
        &self,
        _context: &Context,
        engine: &Engine,
        _profile: Option<&Profile>,
        _dry_run: bool,
    ) -> Result<String, Failure> {
        Ok(engine.image_to_run(self.base.as_deref().unwrap_or("localhost/none"))?)
    }
}
