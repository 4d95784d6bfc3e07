//! A command line that cannot be parsed.

use std::process::ExitCode;

use clap::CommandFactory;
use cofferdam_diagnostic::{Diagnose, Failure};
use cofferdam_launch::flags::summary;

use super::Cli;
use crate::{output, verbs};

const BAD_USAGE: u8 = 2;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadUsage(String);

/// Also prints the help and the version, which clap gives as errors.
pub(crate) fn report(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() {
        error.exit();
    }
    // Parsing stops at the mistake, so a `--json` after it is looked for as a word.
    let mut options = std::env::args_os().take_while(|word| word != "--");
    if options.any(|word| word == "--json") {
        output::failure(&Failure::from(BadUsage(summary(error))), true);
    } else {
        // A reader that has gone away is no error.
        let _ = error.print();
    }
    let partial = Cli::command()
        .ignore_errors(true)
        .try_get_matches()
        .unwrap_or_default();
    // A command can exit with 2 as well.
    ExitCode::from(
        if partial.subcommand_name().is_some_and(verbs::runs_a_command) {
            verbs::OWN_FAILURE
        } else {
            BAD_USAGE
        },
    )
}

impl Diagnose for BadUsage {
    fn code(&self) -> &'static str {
        "bad_usage"
    }

    fn hint(&self) -> String {
        "see the options with --help".into()
    }
}
