//! `cofferdam build`

use std::process::ExitCode;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_image::{Budget, Preview};
use cofferdam_launch::BuildOptions;
use cofferdam_launch::flags::{Given, ImageFlags};

use crate::context::Context;
use crate::observer::Stderr;
use crate::output;

/// Compose an image from a base and Features, and print its ID
#[derive(Debug, clap::Args)]
pub(crate) struct Build {
    /// Install this agent first; the image then starts as the user agent, in /workspace
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The user that the image starts as [default: the base's]
    #[arg(long)]
    user: Option<String>,
    /// The folder that the image starts in [default: the base's]
    #[arg(long, value_name = "DIR")]
    workdir: Option<String>,
    /// Give the image this name too
    #[arg(long, short, value_name = "NAME[:TAG]")]
    tag: Vec<String>,
    /// Tag the image as REPO:HASH too, with the hash of its inputs
    #[arg(long, value_name = "REPO")]
    repository: Option<String>,
    /// Push the image, and print its verified REPO@sha256: digest on a second line
    #[arg(long, value_name = "REPO")]
    push: Option<String>,
    /// Stop once the whole build, with its pull and push, has taken this long
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Refuse whatever a build cannot honour, in place of naming it
    #[arg(long)]
    strict: bool,
    /// Keep the matching files and folders of the worktree out of the build
    #[arg(long, value_name = "GLOB")]
    hide: Vec<String>,
    /// Let the build read the matching credential files, which would be left out
    #[arg(long, value_name = "GLOB")]
    show: Vec<String>,
    /// Print the Dockerfile, the context's files and the engine's command, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    image: Given<ImageFlags>,
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0);
    seconds
        .map(Duration::from_secs)
        .ok_or("give a whole number of seconds, 1 or more")
}

impl Build {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let flags = self.image.for_build(".".as_ref(), self.agent.is_some())?;
        let mut observer = Stderr::new(flags.building.progress, context.json);
        observer.shows_concerns = !context.json;
        let Self {
            agent,
            user,
            workdir,
            tag: tags,
            repository,
            push,
            strict,
            hide,
            show: shown,
            ..
        } = self;
        let (folder, image) = (".".into(), flags.options(Budget::start(self.timeout)));
        let options = BuildOptions {
            folder,
            image,
            agent,
            user,
            workdir,
            tags,
            repository,
            push,
            strict,
            hiding: cofferdam_git::Hiding { hide, show: shown },
        };
        let user = context.user(&observer)?;
        match (self.dry_run, context.json) {
            (true, true) => output::json(&cofferdam_launch::preview_build(&user, &options)?),
            (true, false) => show(
                &cofferdam_launch::preview_build(&user, &options)?.result,
                &options,
            ),
            (false, true) => output::json(&cofferdam_launch::build(&user, &options)?),
            (false, false) => {
                let outcome = cofferdam_launch::build(&user, &options)?;
                output::line(outcome.result.image_id);
                if let Some(pushed) = outcome.pushed {
                    output::line(pushed.digest);
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The whole text is a Dockerfile: the rest is in comments.
fn show(preview: &Preview, options: &BuildOptions) {
    let quoted =
        |words: &Vec<String>| shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
    let tag = preview
        .tag
        .clone()
        .unwrap_or("not known until the engine has the base".into());
    let comments = [
        ("context", preview.context.clone()),
        ("base context", preview.base_context.clone()),
        ("base", preview.base_argv.iter().map(quoted).collect()),
        (
            "build",
            Some(&preview.argv)
                .filter(|argv| !argv.is_empty())
                .into_iter()
                .map(quoted)
                .collect(),
        ),
        ("tag", [vec![tag], options.tags.clone()].concat()),
        ("repository", options.repository.iter().cloned().collect()),
        ("push", options.push.iter().cloned().collect()),
    ];
    for line in preview.dockerfile.lines() {
        output::line(line);
    }
    for (label, texts) in comments {
        for text in texts {
            output::line(format_args!("# {label}: {}", text.replace('\n', r"\n")));
        }
    }
}
