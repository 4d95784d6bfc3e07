//! `cofferdam wrap`

mod crew;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use cofferdam_agent::Profile;
use cofferdam_diagnostic::Failure;
use cofferdam_launch::flags::{Given, RunFlags, summary};

use self::crew::{Crew, CrewError};
use super::{Cli, Verb};
use crate::context::Context;
use crate::observer::Stderr;
use crate::{answers, output};

/// Print a launch string that runs STRING in a sandbox, or STRING itself if DIR has no
/// crew-container file
#[derive(Debug, clap::Args)]
pub(crate) struct Wrap {
    /// A shell program. It is not parsed
    #[arg(allow_hyphen_values = true)]
    string: OsString,
    /// Holds crew-container, crew-container-image, crew-container-args and launch-env-allowlist
    #[arg(long, value_name = "DIR")]
    config_dir: PathBuf,
    /// Build the image and check the launch now, so that the printed string starts at once
    #[arg(long)]
    build: bool,
    #[command(flatten)]
    flags: Given<RunFlags>,
}

impl Wrap {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let launch = match Crew::read(&self.config_dir)? {
            Some(crew) => self.launch(&crew, context)?,
            None => self.string.as_bytes().to_vec(),
        };
        if context.json {
            output::json(&answers::Wrapped {
                launch: String::from_utf8_lossy(&launch),
            });
            return Ok(ExitCode::SUCCESS);
        }
        let written = io::stdout()
            .write_all(&launch)
            .and_then(|()| io::stdout().flush());
        Ok(if written.is_ok() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }

    fn launch(&self, crew: &Crew, context: &Context) -> Result<Vec<u8>, Failure> {
        let all = Cli::command().get_matches();
        let given = all.subcommand_matches("wrap").unwrap_or(&all);
        let mut words: Vec<OsString> =
            vec![std::env::current_exe().map_err(CrewError::Own)?.into()];
        if given.contains_id("directory") {
            words.extend([
                "-C".into(),
                std::env::current_dir().map_err(CrewError::Own)?.into(),
            ]);
        }
        words.extend(["run", "--rm", &format!("--engine={}", crew.engine)].map(Into::into));
        if let Some(image) = &crew.image {
            // An agent's Feature needs something to be installed on.
            let flag = if self.flags.has("agent") {
                "base"
            } else {
                "image"
            };
            words.push(format!("--{flag}={image}").into());
        }
        let agents = Profile::all(&context.folders()?.config)?;
        for name in &crew.variables {
            // `--env` would let an agent's key in by its value.
            let is_key = agents.iter().any(|agent| agent.secret(name).is_some());
            words.push(format!("--{}={name}", if is_key { "env-listed" } else { "env" }).into());
        }
        let mut forwarded = self.flags.clone();
        forwarded.remove("rm");
        words.extend(crew.args.iter().map(Into::into).chain(forwarded.words()));
        let command = ["-c".into(), self.string.clone()];
        self.check(words.iter().chain(&command), context)?;

        let quoted = |word: &OsString| quote(word);
        // A secret that is not set when the launch runs would be an error.
        let secrets = crew
            .secrets
            .iter()
            .map(|name| format!("${{{name}:+--secret={name}}}").into_bytes());
        Ok(words
            .iter()
            .map(quoted)
            .chain(secrets)
            .chain(command.iter().map(quoted))
            .collect::<Vec<_>>()
            .join(&b' '))
    }

    /// A mistake should stop the spawn, and not show up later in a pane that nobody watches.
    fn check<'a>(
        &self,
        words: impl Iterator<Item = &'a OsString>,
        context: &Context,
    ) -> Result<(), Failure> {
        let parsed =
            Cli::try_parse_from(words).map_err(|error| CrewError::Options(summary(&error)))?;
        let Verb::Run(run) = parsed.verb else {
            return Ok(());
        };
        let (style, options) = run.options()?;
        if self.build {
            let observer = Stderr::new(style, context.json);
            cofferdam_launch::prepare(&parsed.context.user(&observer)?, options)?;
        } else if let Some(agent) = options.agent {
            Profile::load(&agent, &context.folders()?.config)?;
        }
        Ok(())
    }
}

/// Only NUL cannot be quoted, and no argument holds one.
fn quote(word: &OsStr) -> Vec<u8> {
    shlex::bytes::try_quote(word.as_bytes())
        .unwrap_or_default()
        .into_owned()
}
