//! `cofferdam init`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;

use crate::context::Context;
use crate::{answers, output};

/// Write a first devcontainer.json, for the languages at the repository's top
#[derive(Debug, clap::Args)]
pub(crate) struct Init {}

impl Init {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let (file, features) = cofferdam_project::init(&Workspace::around(".".as_ref())?.root)?;
        if context.json {
            output::json(&answers::Initialised {
                file: file.to_string_lossy(),
                features: &features,
            });
            return Ok(ExitCode::SUCCESS);
        }
        if features.is_empty() {
            output::notice(
                "found no Rust, Go, Node or Python project at the top, so it names only a base",
            );
        }
        output::line(file.display());
        Ok(ExitCode::SUCCESS)
    }
}
