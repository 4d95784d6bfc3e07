//! The `cofferdam` command.

mod answers;
mod build_progress;
mod composition;
mod context;
mod hook_options;
mod image_options;
mod limit_options;
mod network_options;
mod output;
mod process_name;
mod project_options;
mod run_options;
mod teardown;
mod usage;
mod verbs;
mod worktree_options;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::context::Context;
use crate::verbs::Verb;

/// Run a coding agent, prompts off, in a container composed from Dev Container Features
#[derive(Debug, Parser)]
#[command(name = "cofferdam", version)]
struct Cli {
    #[command(flatten)]
    context: Context,
    #[command(subcommand)]
    verb: Verb,
}

fn main() -> ExitCode {
    let parsed = Cli::command().try_get_matches().and_then(|given| {
        Ok((Cli::from_arg_matches(&given)?, given.subcommand_name().is_some_and(verbs::runs_a_command)))
    });
    let (Cli { context, verb }, runs_a_command) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => return usage::report(&error),
    };
    verb.process_name().into_iter().for_each(process_name::assume);
    context.enter().and_then(|()| verb.run(&context)).unwrap_or_else(|failure| {
        output::failure(&failure, context.json);
        verbs::failure_status(&failure, runs_a_command)
    })
}
