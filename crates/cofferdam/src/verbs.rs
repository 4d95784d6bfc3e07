//! One module per verb.

mod build;
mod net;
mod rm;
mod run;
mod sync;

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;

use crate::context::Context;

/// What `run` and `exec` exit with for a failure of our own, as engines do.
const OWN_FAILURE: u8 = 125;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Verb {
    Run(Box<run::Run>),
    Build(Box<build::Build>),
    Sync(sync::Sync),
    Rm(rm::Rm),
    Net(net::Net),
    #[command(hide = true)]
    Supervise,
}

impl Verb {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        match self {
            Self::Run(verb) => verb.run(context),
            Self::Build(verb) => verb.run(context),
            Self::Sync(verb) => verb.run(context),
            Self::Net(verb) => verb.run(context),
            Self::Rm(verb) => verb.run(context),
            Self::Supervise => Ok(cofferdam_sandbox::supervise().map(|()| ExitCode::SUCCESS)?),
        }
    }

    /// Whether its exit status is a command's.
    pub(crate) fn runs_a_command(&self) -> bool {
        matches!(self, Self::Run(_))
    }
}

pub(crate) fn failure_status(failure: &Failure, runs_a_command: bool) -> ExitCode {
    ExitCode::from(match failure.code.as_ref() {
        _ if !runs_a_command => 1,
        "program_missing" => 127,
        "program_unrunnable" => 126,
        _ => OWN_FAILURE,
    })
}
