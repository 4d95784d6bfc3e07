//! `cofferdam run`

use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::{self, ExitCode};

use cofferdam_diagnostic::Failure;
use cofferdam_launch::flags::{Given, RunFlags, Style};
use cofferdam_launch::{Command, LaunchError, Preview, Ready, RunOptions};
use cofferdam_supervisor::{FalseStart, Outcome, Supervision};

use crate::context::Context;
use crate::observer::Stderr;
use crate::{answers, output, process_name};

/// Run an agent, a program or a shell string in this worktree's sandbox
#[derive(Debug, clap::Args)]
#[command(override_usage = "cofferdam run [OPTIONS] [AGENT [ARGS]...]
       cofferdam run [OPTIONS] -- PROGRAM [ARGS]...
       cofferdam run [OPTIONS] -c STRING")]
pub(crate) struct Run {
    /// An agent and its arguments; or, after `--`, any program and its arguments
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Run STRING with /bin/sh -c
    #[arg(
        short = 'c',
        value_name = "STRING",
        conflicts_with = "command",
        allow_hyphen_values = true
    )]
    string: Option<OsString>,
    /// Return once the command has started, and print the sandbox's name. `attach` shows it
    #[arg(long, short)]
    detach: bool,
    /// Store these options and the agent for this project, in config.toml. With no command, do only that
    #[arg(long, conflicts_with = "dry_run")]
    save: bool,
    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    flags: Given<RunFlags>,
}

impl Run {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let (style, options) = self.options()?;
        let (observer, detach) = (Stderr::new(style, context.json), self.detach);
        let user = context.user(&observer)?;
        let save = || {
            let mut given = self.flags.clone();
            for (name, value) in [("agent", self.agent()), ("engine", context.given_engine())] {
                value.inspect(|value| given.add(name, Some(value.into())));
            }
            cofferdam_launch::save_options(
                &user.folders,
                &|text| output::notice(text),
                &given,
                ".".as_ref(),
            )
        };
        if self.save && !self.has_command() {
            cofferdam_launch::preview(&user, options)?;
            return save().map(|()| ExitCode::SUCCESS);
        } else if !self.has_command() && options.agent.is_none() {
            return Err(LaunchError::NoCommand.into());
        } else if self.dry_run {
            show(&cofferdam_launch::preview(&user, options)?, context.json);
            return Ok(ExitCode::SUCCESS);
        }
        // A terminal's input is the shell's, and a file or a pipe with nothing in it loses nothing.
        let stdin = std::io::stdin();
        if detach
            && !stdin.is_terminal()
            && rustix::io::ioctl_fionread(&stdin).is_ok_and(|count| count > 0)
        {
            output::notice(
                "a detached command reads its own terminal, so stdin is not passed on; give it a file's name",
            );
        }
        let ready = cofferdam_launch::launch(&user, options, SUPERVISION)?;
        if self.save {
            save()?;
        }
        go(ready, context.json).map(ExitCode::from)
    }

    fn has_command(&self) -> bool {
        self.string.is_some() || !self.command.is_empty()
    }

    /// The one that the command names.
    fn agent(&self) -> Option<&str> {
        let first = self
            .command
            .first()
            .filter(|_| !follows_dashes(&self.command));
        first.map(|word| word.to_str().unwrap_or("\u{fffd}"))
    }

    /// Orchestrators tell that an agent is alive by the name of the pane's foreground process.
    pub(crate) fn process_name(&self) -> Option<&str> {
        self.flags
            .value("as")
            .or(self.agent())
            .or(self.flags.value("agent"))
    }

    /// With the stored ones beneath.
    pub(super) fn options(&self) -> Result<(Style, RunOptions), Failure> {
        let flags = self
            .flags
            .clone()
            .for_run(".".as_ref(), self.agent(), self.has_command())?;
        let command = match (&self.string, self.command.split_first()) {
            (Some(string), _) => {
                Command::Program(vec!["/bin/sh".into(), "-c".into(), string.clone()])
            }
            (None, Some((_, args))) if self.agent().is_some() => {
                warn_of_own_options(args);
                Command::Agent(args.to_vec())
            }
            (None, Some(_)) => Command::Program(self.command.clone()),
            (None, None) => Command::Agent(Vec::new()),
        };
        let (style, detach) = (flags.progress(), self.detach);
        Ok((
            style,
            RunOptions {
                detach,
                ..flags.options(command)?
            },
        ))
    }
}

/// Runs the job or detaches it, and returns the exit status.
pub(super) fn go(
    Ready {
        name,
        session,
        job,
        detach,
    }: Ready,
    as_json: bool,
) -> Result<u8, Failure> {
    if !detach {
        let outcome = session.run(job, &|text| output::notice(text))?;
        conclude(&outcome, as_json);
        return Ok(outcome.status);
    }
    let failed = session.detach(job, &|text| output::notice(text))?;
    let status = failed.as_ref().map(|it| it.status);
    if as_json {
        output::json(&answers::Detached {
            name: &name,
            status,
            output: failed.map(|it| it.output),
        });
    } else if let Some(FalseStart { status, output }) = failed {
        let said = String::from_iter(output.iter().map(|line| format!("\n{line}")));
        output::notice(format_args!(
            "the command in {name} failed at once, with status {status}{said}"
        ));
    } else {
        output::line(name);
    }
    Ok(status.unwrap_or(0))
}

/// Whatever follows an agent's name is the agent's.
fn warn_of_own_options(args: &[OsString]) {
    let words = args
        .iter()
        .filter_map(|word| word.to_str())
        .take_while(|word| *word != "--");
    let mut names = words
        .filter_map(|word| word.strip_prefix("--")?.split('=').next())
        .peekable();
    if names.peek().is_none() {
        return;
    }
    let run = <Run as clap::Args>::augment_args(clap::Command::new("run"));
    // Agents have one of that name, and ours is of no use here.
    let is_ours =
        |name: &&str| *name != "agent" && run.get_arguments().any(|it| it.get_long() == Some(name));
    for name in names.filter(is_ours) {
        output::notice(format_args!(
            "--{name} goes to the agent, since it follows the agent's name; to give it to cofferdam, put it first"
        ));
    }
}

/// clap drops the `--` that tells a program from an agent.
fn follows_dashes(command: &[OsString]) -> bool {
    std::env::args_os()
        .rev()
        .nth(command.len())
        .is_some_and(|arg| arg == "--")
}

pub(super) const SUPERVISION: Supervision = Supervision::Process(supervisor);

fn supervisor() -> process::Command {
    let mut command = process_name::own_command("cofferdam");
    command.arg(crate::SUPERVISE);
    command
}

/// Stdout is the command's, so the JSON summary goes to stderr.
pub(super) fn conclude(Outcome { status, report }: &Outcome, as_json: bool) -> ExitCode {
    if as_json {
        output::json_notice(&answers::Ended {
            status: *status,
            git: &report.git,
        });
    } else {
        output::report(report);
    }
    ExitCode::from(*status)
}

fn show(preview: &Preview, as_json: bool) {
    if as_json {
        return output::json(preview);
    }
    let quoted =
        |words: &[String]| shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
    output::line(format_args!("sandbox:   {}", preview.sandbox));
    output::line(format_args!("workdir:   {}", preview.workdir.display()));
    output::line(format_args!("command:   {}", quoted(&preview.command)));
    if !preview.services.is_empty() {
        output::line(format_args!("services:  {}", preview.services.join(" ")));
    }
    output::line(format_args!("variables: {}", preview.env.join(" ")));
    output::line(format_args!(
        "network:   {}",
        serde_json::json!(preview.network)
    ));
    output::line(format_args!("container: {}", quoted(&preview.argv)));
}
