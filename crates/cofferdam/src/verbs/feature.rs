//! `cofferdam feature`

mod lint;
mod new;
mod test;

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;

use crate::context::Context;

/// Write, check and share Features
#[derive(Debug, clap::Args)]
pub(crate) struct Feature {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    New(new::New),
    Lint(lint::Lint),
    Test(Box<test::Test>),
}

impl Feature {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        match self.action {
            Action::New(action) => action.run(context),
            Action::Lint(action) => action.run(context),
            Action::Test(action) => action.run(context),
        }
    }
}
