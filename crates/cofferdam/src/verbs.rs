//! One module per verb.

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;

use crate::context::Context;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Verb {}

impl Verb {
    pub(crate) fn run(self, _context: &Context) -> Result<ExitCode, Failure> {
        match self {}
    }

    pub(crate) fn failure_status(&self) -> ExitCode {
        ExitCode::FAILURE
    }
}
