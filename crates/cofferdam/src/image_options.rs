//! The options that compose an image.

use std::path::PathBuf;

use cofferdam_devcontainer::feature::Request;
use cofferdam_diagnostic::{Diagnose, Failure};
use cofferdam_image::{
    Base, Budget, Composer, Concern, DockerfileBase, Feature, Recipe, Secret, Selection, Settings,
};
use cofferdam_project::Choices;
use cofferdam_runtime::Engine;
use cofferdam_sandbox::{Additions, Profile, Workspace};

use crate::build_progress::{Progress, Style};
use crate::composition::Composition;
use crate::context::Context;
use crate::output;
use crate::project_options::ProjectOptions;

/// The agent Feature creates both.
const AGENT_USER: &str = "agent";
const AGENT_WORKDIR: &str = "/workspace";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Image")]
// clap leaves the group empty for a struct that flattens another.
#[group(args = ["base", "dockerfile", "feature", "toolchain", "pip", "agent_version", "ca_bundle", "config"])]
pub(crate) struct ImageOptions {
    /// Build on this base, a name or a bare image ID [default: the project's, else debian:trixie-slim]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Build on this Dockerfile, which gets --base as its argument BASE_IMAGE
    #[arg(long, value_name = "FILE")]
    dockerfile: Option<PathBuf>,
    /// The Dockerfile's context [default: its folder]
    #[arg(long, value_name = "DIR", requires = "dockerfile")]
    context: Option<PathBuf>,
    /// The Dockerfile's stage to build on
    #[arg(long, value_name = "STAGE", requires = "dockerfile")]
    target: Option<String>,
    /// Set an argument of the Dockerfile
    #[arg(long, value_name = "NAME=VALUE", requires = "dockerfile", value_parser = assignment)]
    build_arg: Vec<(String, String)>,
    /// Install a Feature, in the order given. A field that holds a comma is quoted as in CSV
    #[arg(long, value_name = "REF[,KEY=VALUE...]")]
    feature: Vec<Request>,
    /// Install rust, go or container-runtime
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    toolchain: Vec<String>,
    /// Install a Python requirement
    #[arg(long, value_name = "REQ")]
    pip: Vec<String>,
    /// Install this version of the agent, or `latest`, in place of the pinned one
    #[arg(long, value_name = "VERSION")]
    agent_version: Option<String>,
    /// Trust the certificates in this PEM file, while Features install and in the image
    #[arg(long, value_name = "FILE")]
    ca_bundle: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) engine: BuilderOptions,
    #[command(flatten)]
    pub(crate) project: ProjectOptions,
}

/// How the engine builds.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Building")]
pub(crate) struct BuilderOptions {
    /// Run every step again, even if the image exists
    #[arg(long)]
    no_cache: bool,
    /// Reuse the layers of this image
    #[arg(long, value_name = "REF", conflicts_with = "no_cache")]
    cache_from: Vec<String>,
    /// Give each step /run/secrets/ID, from FILE or else from $ID. It reaches no layer
    #[arg(long, value_name = "ID[=FILE]", value_parser = secret)]
    build_secret: Vec<Secret>,
    /// Give each step this shell's HTTP_PROXY, HTTPS_PROXY and NO_PROXY
    #[arg(long)]
    build_proxy: bool,
    /// The engine's network for the steps, such as `host`
    #[arg(long, value_name = "NAME", env = "COFFERDAM_BUILD_NETWORK")]
    build_network: Option<String>,
    /// How a build shows its progress, on stderr
    #[arg(long, value_name = "STYLE", default_value = "auto")]
    progress: Style,
}

#[derive(Debug, thiserror::Error)]
enum UsageError {
    #[error("--agent-version is given, but no agent")]
    VersionWithoutAgent,
    #[error("the agent's profile names the Feature `{feature}`: {reason}")]
    ProfileFeature { feature: String, reason: String },
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn secret(text: &str) -> Result<Secret, &'static str> {
    let (id, file) = text.split_once('=').map_or((text, None), |(id, file)| (id, Some(file.into())));
    if id.is_empty() || text.contains(",src=") || text.contains(",env=") {
        return Err("write ID, to read the variable of that name, or ID=FILE");
    }
    Ok(Secret { id: id.to_owned(), file })
}

impl ImageOptions {
    /// The ID of the image, built if need be, and what the project adds to the sandbox.
    /// A `dry_run` builds nothing, and gives a name to show.
    pub(crate) fn for_run(
        &self,
        context: &Context,
        engine: &Engine,
        workspace: &Workspace,
        profile: Option<&Profile>,
        hide: &[String],
        dry_run: bool,
    ) -> Result<(String, Additions), Failure> {
        let budget = Budget::default();
        let recipe = self.recipe(context, profile, budget)?;
        let concerns = recipe.concerns()?;
        let mut composition = self.compose(context, workspace, recipe, hide)?;
        if dry_run {
            announce(&concerns);
            let tag = composition.preview(&self.engine.settings(budget), Some(engine))?.tag;
            return Ok((tag.unwrap_or_else(|| "IMAGE-TO-BE-BUILT".into()), composition.additions(None)?));
        }
        let (built, of_project) =
            self.engine.with_builder(context, engine, budget, |builder| composition.build(builder))?;
        announce(&of_project);
        // A warm start stays quiet: these were named when the image was made.
        if !built.cached {
            announce(&concerns);
        }
        let additions = composition.additions(Some(&built))?;
        Ok((built.image_id, additions))
    }

    pub(crate) fn compose(
        &self,
        context: &Context,
        workspace: &Workspace,
        recipe: Recipe,
        hide: &[String],
    ) -> Result<Composition, Failure> {
        let folders = context.folders()?;
        let choices = Choices {
            base: (self.base.is_some() || self.dockerfile.is_some()).then(|| recipe.base.clone()),
            rebuild: self.engine.no_cache,
            hide: cofferdam_sandbox::Settings::load(&folders.config)?.worktree.hide(hide)?,
            folders: self
                .feature
                .iter()
                .map(|request| PathBuf::from(&request.reference))
                .filter(|path| path.is_dir())
                .collect(),
            ..self.project.choices()
        };
        Ok(Composition::new(self.project.open(workspace, &folders)?, choices, recipe))
    }

    pub(crate) fn recipe(
        &self,
        context: &Context,
        profile: Option<&Profile>,
        budget: Budget,
    ) -> Result<Recipe, Failure> {
        let user = profile.map(|_| AGENT_USER.to_owned());
        let selection = Selection {
            first: self.agent_feature(profile)?,
            user: user.clone(),
            pip: self.pip.clone(),
            toolchains: self.toolchain.clone(),
            features: self.feature.clone(),
        };
        let requests = selection.requests()?;
        let features = self.ca_bundle.iter().map(|file| Ok(Feature::ca_bundle(file)?));
        Ok(Recipe {
            base: self.base(),
            features: features
                .chain(requests.iter().map(|request| self.project.feature(request, context, budget)))
                .collect::<Result<_, _>>()?,
            user,
            workdir: profile.map(|_| AGENT_WORKDIR.to_owned()),
            ..Recipe::default()
        })
    }

    fn base(&self) -> Base {
        let Some(file) = &self.dockerfile else {
            return self.base.clone().map(Base::Image).unwrap_or_default();
        };
        let folder = || PathBuf::from(".").join(file.parent().unwrap_or(file));
        Base::Dockerfile(DockerfileBase {
            file: file.clone(),
            context: self.context.clone().unwrap_or_else(folder),
            target: self.target.clone(),
            args: self.build_arg.clone(),
            base_image: self.base.clone(),
            options: Vec::new(),
        })
    }

    fn agent_feature(&self, profile: Option<&Profile>) -> Result<Option<Request>, UsageError> {
        let Some(profile) = profile else {
            return self.agent_version.as_ref().map_or(Ok(None), |_| Err(UsageError::VersionWithoutAgent));
        };
        let mut request = profile.feature.parse::<Request>().map_err(|error| UsageError::ProfileFeature {
            feature: profile.feature.clone(),
            reason: error.to_string(),
        })?;
        request
            .options
            .extend(self.agent_version.clone().map(|version| (profile.version_option.clone(), version)));
        Ok(Some(request))
    }
}

impl BuilderOptions {
    pub(crate) fn settings(&self, budget: Budget) -> Settings {
        Settings {
            budget,
            no_cache: self.no_cache,
            cache_from: self.cache_from.clone(),
            secrets: self.build_secret.clone(),
            proxy: self.build_proxy,
            network: self.build_network.clone(),
        }
    }

    /// Shows the progress of `work`.
    pub(crate) fn with_builder<T>(
        &self,
        context: &Context,
        engine: &Engine,
        budget: Budget,
        work: impl FnOnce(&Composer<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        engine.check_builds()?;
        let (folders, settings) = (context.folders()?, self.settings(budget));
        let progress = Progress::new(self.progress, context.json);
        let result = work(&Composer::new(engine, &folders, &settings, &|event| progress.show(&event)));
        progress.finish(result.is_ok());
        result
    }
}

pub(crate) fn announce(concerns: &[Concern]) {
    concerns.iter().for_each(output::notice);
}

impl Diagnose for UsageError {
    fn code(&self) -> &'static str {
        match self {
            Self::VersionWithoutAgent => "no_agent",
            Self::ProfileFeature { .. } => "invalid_profile",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::VersionWithoutAgent => "name one with --agent NAME".into(),
            Self::ProfileFeature { .. } => "write the profile's `feature` as for --feature".into(),
        }
    }
}
