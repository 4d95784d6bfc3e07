//! `cofferdam run`

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use cofferdam_diagnostic::Failure;
use cofferdam_sandbox::{Outcome, Preview, Profile, Session, Supervision};

use crate::context::Context;
use crate::run_options::RunOptions;
use crate::{answers, output, process_name};

/// Run an agent, a program or a shell string in this worktree's sandbox
#[derive(Debug, clap::Args)]
#[command(override_usage = "cofferdam run [OPTIONS] AGENT [ARGS]...
       cofferdam run [OPTIONS] -- PROGRAM [ARGS]...
       cofferdam run [OPTIONS] -c STRING")]
pub(crate) struct Run {
    /// An agent and its arguments; or, after `--`, any program and its arguments
    #[arg(trailing_var_arg = true, required_unless_present = "string", value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Run STRING with /bin/sh -c
    #[arg(short = 'c', value_name = "STRING", conflicts_with = "command", allow_hyphen_values = true)]
    string: Option<OsString>,
    /// Return once the command has started, and print the sandbox's name. `attach` shows it
    #[arg(long, short)]
    detach: bool,
    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pub(super) options: RunOptions,
}

impl Run {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let (profile, argv) = self.command_line(context)?;
        let (launch, workspace) = self.options.resolve(context, profile.as_ref(), argv, self.dry_run)?;
        if self.dry_run {
            show(&cofferdam_sandbox::preview(launch, &workspace)?, context.json);
            return Ok(ExitCode::SUCCESS);
        }
        let session = Session::open(&launch.plan, SUPERVISION)?;
        session.prepare(&launch.preparation, &launch.job, |text| output::notice(text))?;
        if !self.detach {
            let outcome = session.run(launch.job, |text| output::notice(text))?;
            return Ok(conclude(&outcome, context.json));
        }
        session.detach(launch.job)?;
        let name = launch.plan.name();
        if context.json {
            output::json(&answers::Detached { name })
        } else {
            output::line(name)
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Orchestrators tell that an agent is alive by the name of the pane's foreground process.
    pub(crate) fn process_name(&self) -> Option<&str> {
        let agent =
            self.command.first().filter(|_| !follows_dashes(&self.command)).and_then(|word| word.to_str());
        self.options.shown_as.as_deref().or(agent).or(self.options.agent.as_deref())
    }

    fn command_line(&self, context: &Context) -> Result<(Option<Profile>, Vec<OsString>), Failure> {
        let argv = match (&self.string, self.command.split_first()) {
            (Some(string), _) => vec!["/bin/sh".into(), "-c".into(), string.clone()],
            (None, Some((agent, args))) if !follows_dashes(&self.command) => {
                let profile = context.profile(&agent.to_string_lossy())?;
                let preset = [&profile.program].into_iter().chain(&profile.args).map(OsString::from);
                let argv = preset.chain(args.iter().cloned()).collect();
                return Ok((Some(profile), argv));
            }
            (None, _) => self.command.clone(),
        };
        Ok((self.options.agent.as_deref().map(|name| context.profile(name)).transpose()?, argv))
    }
}

/// clap drops the `--` that tells a program from an agent.
fn follows_dashes(command: &[OsString]) -> bool {
    std::env::args_os().rev().nth(command.len()).is_some_and(|arg| arg == "--")
}

pub(super) const SUPERVISION: Supervision = Supervision::Process(supervisor);

fn supervisor() -> Command {
    let mut command = process_name::own_command("cofferdam");
    command.arg("supervise");
    command
}

/// Stdout is the command's, so the JSON summary goes to stderr.
pub(super) fn conclude(Outcome { status, report }: &Outcome, as_json: bool) -> ExitCode {
    if as_json {
        output::json_notice(&answers::Ended { status: *status, git: &report.json });
    } else {
        output::report(report);
    }
    ExitCode::from(*status)
}

fn show(preview: &Preview, as_json: bool) {
    if as_json {
        return output::json(preview);
    }
    let quoted = |words: &[String]| shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
    output::line(format_args!("sandbox:   {}", preview.sandbox));
    output::line(format_args!("workdir:   {}", preview.workdir.display()));
    output::line(format_args!("command:   {}", quoted(&preview.command)));
    output::line(format_args!("variables: {}", preview.env.join(" ")));
    output::line(format_args!("network:   {}", serde_json::json!(preview.network)));
    output::line(format_args!("container: {}", quoted(&preview.argv)));
}
