//! `cofferdam feature`

mod lint;
mod new;
mod publish;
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
    Package(publish::Package),
    Publish(publish::Publish),
}

impl Feature {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        match self.action {
            Action::New(action) => action.run(context),
            Action::Lint(action) => action.run(context),
            Action::Test(action) => action.run(context),
            Action::Package(action) => action.run(context),
            Action::Publish(action) => action.run(context),
        }
    }
}
