//! One module per verb.

mod attach;
mod build;
mod config;
mod diff;
mod doctor;
mod exec;
mod feature;
mod generate;
mod init;
mod login;
mod logs;
mod merge;
mod net;
mod path;
mod prune;
mod ps;
mod resume;
mod rm;
mod run;
mod send;
mod stop;
mod sync;
mod top;
mod trust;
mod undo;
pub(crate) mod usage;
mod wait;
mod wrap;

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;

use crate::context::Context;

/// What `run` and `exec` exit with for a failure of our own, as engines do.
pub(crate) const OWN_FAILURE: u8 = 125;

/// Run a coding agent, prompts off, in a container composed from Dev Container Features
#[derive(Debug, clap::Parser)]
#[command(name = "cofferdam", version)]
pub(crate) struct Cli {
    #[command(flatten)]
    pub(crate) context: Context,
    #[command(subcommand)]
    pub(crate) verb: Verb,
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Verb {
    Run(Box<run::Run>),
    Resume(resume::Resume),
    Build(Box<build::Build>),
    Wrap(Box<wrap::Wrap>),
    Config(config::Config),
    Init(init::Init),
    Trust(trust::Trust),
    Ps(ps::Ps),
    Top(top::Top),
    Exec(exec::Exec),
    Attach(attach::Attach),
    Send(send::Send),
    Logs(logs::Logs),
    Wait(wait::Wait),
    Sync(sync::Sync),
    Path(path::Path),
    Diff(diff::Diff),
    Merge(merge::Merge),
    Checkpoints(undo::Checkpoints),
    Undo(undo::Undo),
    Stop(stop::Stop),
    Rm(rm::Rm),
    Net(net::Net),
    Feature(feature::Feature),
    Prune(prune::Prune),
    Login(Box<login::Login>),
    Generate(generate::Generate),
    Doctor(doctor::Doctor),
}

impl Verb {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        match self {
            Self::Run(verb) => verb.run(context),
            Self::Resume(verb) => verb.run(context),
            Self::Top(verb) => verb.run(context),
            Self::Send(verb) => verb.run(context),
            Self::Logs(verb) => verb.run(context),
            Self::Path(verb) => verb.run(context),
            Self::Diff(verb) => verb.run(context),
            Self::Merge(verb) => verb.run(context),
            Self::Build(verb) => verb.run(context),
            Self::Wrap(verb) => verb.run(context),
            Self::Config(verb) => verb.run(context),
            Self::Init(verb) => verb.run(context),
            Self::Trust(verb) => verb.run(context),
            Self::Ps(verb) => verb.run(context),
            Self::Exec(verb) => verb.run(context),
            Self::Attach(verb) => verb.run(context),
            Self::Wait(verb) => verb.run(context),
            Self::Stop(verb) => verb.run(context),
            Self::Prune(verb) => verb.run(context),
            Self::Sync(verb) => verb.run(context),
            Self::Checkpoints(verb) => verb.run(context),
            Self::Undo(verb) => verb.run(context),
            Self::Net(verb) => verb.run(context),
            Self::Feature(verb) => verb.run(context),
            Self::Rm(verb) => verb.run(context),
            Self::Login(verb) => verb.run(context),
            Self::Generate(verb) => verb.run(context),
            Self::Doctor(verb) => verb.run(context),
        }
    }

    /// What the process table should show, if not the usual.
    pub(crate) fn process_name(&self) -> Option<&str> {
        match self {
            Self::Run(verb) => verb.process_name(),
            _ => None,
        }
    }
}

/// Whether the verb's exit status is a command's.
pub(crate) fn runs_a_command(verb: &str) -> bool {
    matches!(verb, "run" | "resume" | "exec" | "attach")
}

pub(crate) fn failure_status(failure: &Failure, runs_a_command: bool) -> ExitCode {
    ExitCode::from(match failure.code.as_ref() {
        _ if !runs_a_command => 1,
        "program_missing" => 127,
        "program_unrunnable" => 126,
        _ => OWN_FAILURE,
    })
}
