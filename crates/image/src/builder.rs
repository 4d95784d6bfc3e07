//! Builds a recipe, unless its image exists.

mod argv;
mod base;
mod existing;
mod inspect;
mod memory;
mod preview;
mod process;
mod push;
mod unused;

use std::path::Path;
use std::time::Duration;

use cofferdam_runtime::{Engine, EngineError};
use serde::Serialize;
use serde_json::Value;

pub use self::argv::{Secret, Settings};
pub use self::preview::Preview;
use self::process::Ending;
pub use self::push::Pushed;
use crate::plan::{Image, Plan};
use crate::progress::Log;
use crate::{Budget, Event, ImageError, Recipe};

/// One build, with one time budget for all that it does.
pub struct Builder<'a> {
    engine: &'a Engine,
    cache: &'a Path,
    settings: &'a Settings,
    report: &'a dyn Fn(Event),
}

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Built {
    pub image_id: String,
    pub tag: String,
    /// Whether the image was there already.
    pub cached: bool,
    pub base_id: String,
    /// Of all inputs. For an image that is just its base, the start of its ID.
    #[serde(skip)]
    pub hash: String,
    /// The base's `USER`, which may be empty.
    #[serde(skip)]
    pub base_user: String,
    /// Its variables, each as `NAME=VALUE`.
    #[serde(skip)]
    pub env: Vec<String>,
    /// The entries of its `devcontainer.metadata` label: the base's, the Features', then the recipe's.
    #[serde(skip)]
    pub metadata: Vec<Value>,
}

impl<'a> Builder<'a> {
    /// `cache` is a folder for locks and notes, which may be deleted between builds.
    pub fn new(
        engine: &'a Engine,
        cache: &'a Path,
        settings: &'a Settings,
        report: &'a dyn Fn(Event),
    ) -> Self {
        Self { engine, cache, settings, report }
    }

    pub fn build(&self, recipe: &Recipe) -> Result<Built, ImageError> {
        // Planning on a blank base finds bad input before the engine is asked anything.
        let draft = self.settings.plan(recipe, &Image::default())?;
        let (reference, _base_lock) = self.prepare_base(&recipe.base)?;
        // The tag depends on the base's ID. Guessing that it is the last one lets one call ask for both.
        let note = self.note(&reference, &draft);
        let guess = self.recall(&note).filter(|_| !recipe.adds_nothing());
        let guessed = guess.as_deref().map(|tag| self.inspect([&reference, tag])).transpose();
        let (base, guessed) = match guessed {
            Ok(Some(Some([base, image]))) => (base, Some(image)),
            Err(error @ ImageError::Timeout { .. }) => return Err(error),
            _ => (self.find_base(&reference)?, None),
        };
        if recipe.adds_nothing() {
            return Ok(built(base.clone(), reference, &base, true));
        }

        let plan = self.settings.plan(recipe, &base)?;
        let tag = plan.tag();
        if let Some(image) = guessed.filter(|_| guess.as_ref() == Some(&tag) && !self.settings.no_cache) {
            return Ok(built(image, tag, &base, true));
        }
        let _lock = self.lock(&plan.hash)?;
        let existing = if self.settings.no_cache { None } else { self.inspect([&tag])? };
        let cached = existing.is_some();
        let image = match existing {
            Some([image]) => image,
            None => self.compose(recipe, &plan, &reference, &base)?,
        };
        self.remember(&note, &tag);
        Ok(built(image, tag, &base, cached))
    }

    fn compose(
        &self,
        recipe: &Recipe,
        plan: &Plan,
        reference: &str,
        base: &Image,
    ) -> Result<Image, ImageError> {
        let from = self.name_for_from(reference, base)?;
        let context = tempfile::Builder::new().prefix("cofferdam-build-").tempdir()?;
        plan.context.write(context.path(), 0o755)?;
        let tag = plan.tag();
        let args = self.settings.feature_args(self.engine.kind(), &from, &tag, context.path());
        let ids = recipe.features.iter().map(|feature| feature.metadata.id.clone()).collect();
        self.run_build(args, Log::of_features(ids), Some(context.path()))?;
        match self.inspect([&from, &tag])? {
            Some([now, image]) if now.id == base.id => Ok(image),
            _ => {
                // Its tag would promise a base that it may not have.
                self.call(&["rmi", "--", &tag])?;
                Err(ImageError::BaseChanged(from))
            }
        }
    }

    fn run_build(&self, args: argv::Args, mut log: Log, scratch: Option<&Path>) -> Result<(), ImageError> {
        self.settings.check_secrets()?;
        let mut command = self.engine.command();
        command.args(args).envs(self.settings.engine_env());
        let ending = process::run(command, self.remaining(), scratch, &mut |line| {
            log.read(line).into_iter().for_each(self.report);
        })?;
        let (step, output) = (log.step(), log.tail());
        match (ending, log.feature()) {
            (Ending::Succeeded, _) => Ok(()),
            (Ending::TimedOut, _) => Err(self.timeout(step, output)),
            (Ending::Failed, Some((_, id))) => {
                Err(ImageError::InstallFailed { feature: id.to_owned(), output })
            }
            (Ending::Failed, None) if log.has_started() => Err(ImageError::BuildFailed { step, output }),
            (Ending::Failed, None) if !self.settings.secrets.is_empty() && output.contains("buildx") => {
                Err(ImageError::NeedsBuildKit)
            }
            (Ending::Failed, None) => match EngineError::from_stderr(self.engine.kind(), "build", &output) {
                EngineError::Failed { .. } => Err(ImageError::BuildFailed { step, output }),
                unreachable => Err(unreachable.into()),
            },
        }
    }

    pub fn budget(&self) -> Budget {
        self.settings.budget
    }

    /// Shows a step that the caller takes on the build's behalf.
    pub fn announce(&self, event: Event) {
        (self.report)(event);
    }

    /// Gives the image a further name.
    pub fn tag(&self, image_id: &str, tag: &str) -> Result<(), ImageError> {
        match self.call(&["tag", "--", image_id, tag]) {
            Err(ImageError::Engine(EngineError::Failed { stderr, .. })) => {
                Err(ImageError::InvalidTag { tag: tag.to_owned(), reason: stderr })
            }
            result => result.map(drop),
        }
    }

    /// A short call, within both the budget and the engine's usual deadline.
    fn call(&self, args: &[&str]) -> Result<String, ImageError> {
        const USUAL: Duration = Duration::from_secs(60);
        let remaining = self.remaining();
        match self.engine.call_within(args, remaining.min(USUAL)) {
            Err(error @ EngineError::Timeout { .. }) if remaining < USUAL => {
                Err(self.timeout(format!("`{}`", args.join(" ")), error.to_string()))
            }
            result => Ok(result?),
        }
    }

    /// A pull or a push, which may take the rest of the budget. The inner error is the engine's refusal.
    fn transfer(&self, verb: &str, image: &str) -> Result<Result<(), String>, ImageError> {
        let mut command = self.engine.command();
        command.args([verb, "--", image]);
        let mut log = Log::default();
        match process::run(command, self.remaining(), None, &mut |line| drop(log.read(line)))? {
            Ending::Succeeded => Ok(Ok(())),
            Ending::Failed => Ok(Err(log.tail())),
            Ending::TimedOut => Err(self.timeout(format!("the {verb} of {image}"), log.tail())),
        }
    }

    fn remaining(&self) -> Duration {
        self.settings.budget.remaining()
    }

    fn timeout(&self, step: String, output: String) -> ImageError {
        self.settings.budget.spent(step, output)
    }
}

fn built(image: Image, tag: String, base: &Image, cached: bool) -> Built {
    let own = tag.rsplit(':').next().filter(|_| image.id != base.id);
    let hash = own.unwrap_or(image.id.trim_start_matches("sha256:")).chars().take(32).collect();
    let Image { id: image_id, env, metadata, .. } = image;
    Built {
        image_id,
        tag,
        cached,
        base_id: base.id.clone(),
        hash,
        base_user: base.user.clone(),
        env,
        metadata,
    }
}
