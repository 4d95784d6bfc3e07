//! `cofferdam feature lint`

use std::path::PathBuf;
use std::process::ExitCode;

use cofferdam_authoring::{Collection, Rule};
use cofferdam_diagnostic::Failure;

use crate::context::Context;
use crate::{answers, output};

/// Check the Features in DIR/src, with no engine
#[derive(Debug, clap::Args)]
pub(super) struct Lint {
    /// The collection's folder
    #[arg(default_value = ".", value_name = "DIR")]
    collection: PathBuf,
    /// Switch a rule off. The comment `lint-skip: RULE` does so for its own line and the next
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    skip: Vec<Rule>,
}

impl Lint {
    pub(super) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let findings = cofferdam_authoring::lint(&Collection::open(&self.collection)?, &self.skip)?;
        if context.json {
            output::json(&answers::Linted {
                findings: &findings,
            });
        } else {
            output::lines(&findings);
        }
        Ok(if findings.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}
