//! `cofferdam build`

use std::process::ExitCode;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_image::{Budget, Built, Preview, Pushed, Recipe, StrictRefusal};
use cofferdam_sandbox::Workspace;

use crate::composition::Composition;
use crate::context::Context;
use crate::image_options::{ImageOptions, announce};
use crate::{answers, output};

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
    /// Print the Dockerfile, the context's files and the engine's command, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    image: ImageOptions,
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0);
    seconds.map(Duration::from_secs).ok_or("give a whole number of seconds, 1 or more")
}

impl Build {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let budget = Budget::start(self.timeout);
        let recipe = self.recipe(context, budget)?;
        let mut concerns = recipe.concerns()?;
        let workspace = Workspace::around(".".as_ref())?;
        let mut composition =
            self.image.compose(context, &workspace, recipe, &self.hide)?.strict(self.strict);
        composition.check_build()?;
        if self.dry_run {
            concerns = composition.concerns()?;
        }
        if self.strict && !concerns.is_empty() {
            return Err(StrictRefusal(concerns).into());
        }
        if !context.json {
            announce(&concerns);
        }
        if self.dry_run {
            let preview =
                composition.preview(&self.image.engine.settings(budget), context.engine().ok().as_ref())?;
            if context.json {
                output::json(&answers::Build { result: preview, pushed: None, concerns: &concerns });
            } else {
                self.show(&preview);
            }
            return Ok(ExitCode::SUCCESS);
        }
        let (built, pushed) = self.build(context, &mut composition, budget)?;
        if context.json {
            output::json(&answers::Build { result: built, pushed, concerns: &composition.concerns()? });
        } else {
            output::line(built.image_id);
            pushed.into_iter().for_each(|pushed| output::line(pushed.digest));
        }
        Ok(ExitCode::SUCCESS)
    }

    fn recipe(&self, context: &Context, budget: Budget) -> Result<Recipe, Failure> {
        let profile = self.agent.as_deref().map(|name| context.profile(name)).transpose()?;
        let mut recipe = self.image.recipe(context, profile.as_ref(), budget)?;
        recipe.user = self.user.clone().or(recipe.user);
        recipe.workdir = self.workdir.clone().or(recipe.workdir);
        Ok(recipe)
    }

    fn build(
        &self,
        context: &Context,
        composition: &mut Composition,
        budget: Budget,
    ) -> Result<(Built, Option<Pushed>), Failure> {
        let engine = context.engine()?;
        self.image.engine.with_builder(context, &engine, budget, |builder| {
            let (mut built, of_project) = composition.build_alone(builder)?;
            if !context.json {
                announce(&of_project);
            }
            if let Some(repository) = &self.repository {
                built.tag = format!("{repository}:{}", built.hash);
                builder.tag(&built.image_id, &built.tag)?;
            }
            self.tag.iter().try_for_each(|tag| builder.tag(&built.image_id, tag))?;
            let pushed = self.push.as_ref().map(|repository| builder.push(&built.image_id, repository));
            Ok((built, pushed.transpose()?))
        })
    }

    /// The whole text is a Dockerfile: the rest is in comments.
    fn show(&self, preview: &Preview) {
        let comment =
            |label: &str, text: &str| output::line(format_args!("# {label}: {}", text.replace('\n', r"\n")));
        let quoted = |words: &[String]| shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
        preview.dockerfile.lines().for_each(output::line);
        preview.context.iter().for_each(|file| comment("context", file));
        preview.base_context.iter().for_each(|file| comment("base context", file));
        preview.base_argv.iter().for_each(|argv| comment("base", &quoted(argv)));
        if !preview.argv.is_empty() {
            comment("build", &quoted(&preview.argv));
        }
        comment("tag", preview.tag.as_deref().unwrap_or("not known until the engine has the base"));
        self.tag.iter().for_each(|tag| comment("tag", tag));
        self.repository.iter().for_each(|repository| comment("repository", repository));
        self.push.iter().for_each(|repository| comment("push", repository));
    }
}
