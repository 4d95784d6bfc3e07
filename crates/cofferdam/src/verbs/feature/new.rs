//! `cofferdam feature new`

use std::path::PathBuf;
use std::process::ExitCode;

use cofferdam_diagnostic::Failure;

use crate::context::Context;
use crate::output;

/// Write a Feature and its tests, as DIR/src/ID and DIR/test/ID
#[derive(Debug, clap::Args)]
pub(super) struct New {
    /// Lower-case letters, digits and `-`
    id: String,
    /// The collection's folder
    #[arg(default_value = ".", value_name = "DIR")]
    collection: PathBuf,
}

impl New {
    pub(super) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        output::files(
            &cofferdam_authoring::scaffold(&self.collection, &self.id)?,
            context.json,
        );
        Ok(ExitCode::SUCCESS)
    }
}
