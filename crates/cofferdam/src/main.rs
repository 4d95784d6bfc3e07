//! The `cofferdam` command.

mod answers;
mod build_progress;
mod completion;
mod context;
mod observer;
mod output;
mod process_name;
mod rows;
mod teardown;
mod verbs;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_supervisor::SandboxError;

use crate::verbs::Cli;

const SUPERVISE: &str = "supervise";

fn main() -> ExitCode {
    // Each start waits for this, so it is spared the parser.
    if std::env::args_os().skip(1).eq([SUPERVISE]) {
        process_name::assume("cofferdam");
        return match cofferdam_supervisor::supervise(cofferdam_runtime::connect) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                output::failure(&SandboxError::NoSupervisor(error).into(), false);
                ExitCode::FAILURE
            }
        };
    }
    completion::answer(Cli::command);
    let parsed = Cli::command().try_get_matches().and_then(|given| {
        Ok((
            Cli::from_arg_matches(&given)?,
            given.subcommand_name().is_some_and(verbs::runs_a_command),
        ))
    });
    let (Cli { context, verb }, runs_a_command) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => return verbs::usage::report(&error),
    };
    if let Some(name) = verb.process_name() {
        process_name::assume(name);
    }
    cofferdam_store::lock::tell_long_waits(|text| output::notice(text));
    if context.verbose {
        tracing::dispatcher::set_global_default(log::to(output::log_line)).or_log("start the log");
    }
    let status = context
        .enter()
        .and_then(|()| verb.run(&context))
        .unwrap_or_else(|failure| {
            failure.log();
            output::failure(&failure, context.json);
            verbs::failure_status(&failure, runs_a_command)
        });
    let Some(error) = output::loss() else {
        return status;
    };
    output::notice(format_args!("the output is not complete: {error}"));
    ExitCode::from(if runs_a_command {
        verbs::OWN_FAILURE
    } else {
        1
    })
}
