//! A dry run.

use std::path::Path;
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_runtime::builder::{Build, Image, Source};
use cofferdam_runtime::{Builder, describe_usual};
use cofferdam_store::Folders;
use serde::Serialize;

use crate::choice::{Choice, Mirror};
use crate::plan::Plan;
use crate::records::Records;
use crate::{Base, ImageError, Recipe, Settings, names};

/// What a build would do.
#[derive(Debug, Default, Serialize, schemars::JsonSchema)]
#[schemars(rename = "BuildPreview")]
pub struct Preview {
    /// Unknown until the engine has the base.
    pub tag: Option<String>,
    pub dockerfile: String,
    pub context: Vec<String>,
    /// The command that builds the base, if that is a Dockerfile.
    pub base_argv: Option<Vec<String>>,
    /// The files that a project's Dockerfile gets, where `base_argv` says BASE-CONTEXT.
    pub base_context: Vec<String>,
    /// Empty if the image is just its base.
    pub argv: Vec<String>,
}

impl Preview {
    /// Pulls and builds nothing. It asks the builder, if there is one, only about the base, and the
    /// vendors' sites only if the recipe has not been built.
    pub fn new(
        recipe: &Recipe,
        settings: &Settings,
        folders: &Folders,
        builder: Option<&dyn Builder>,
    ) -> Result<Self, ImageError> {
        let describe = |build: Build<'_>| match builder {
            Some(builder) => builder.describe(&build),
            None => describe_usual(&build),
        };
        // The name that a build would use, and the image if the builder has it.
        let look = |reference: &str| match inspect(builder, reference) {
            Some(image) => (names::of_base(reference, &image), Some(image)),
            None => (reference.to_owned(), None),
        };
        let mut preview = Self::default();
        let (from, base) = match &recipe.base {
            Base::Image(reference) if recipe.adds_nothing() => (reference.clone(), None),
            Base::Image(reference) => look(reference),
            Base::Dockerfile(dockerfile) => {
                let name = names::of_dockerfile(dockerfile)?;
                let (source, tag) = (dockerfile.source(&name), names::tag(&name));
                let below = dockerfile
                    .base_image
                    .as_deref()
                    .map(|reference| look(reference).0);
                let build = settings.build(source, below.as_deref(), &dockerfile.context, &tag);
                preview.base_argv = Some(describe(build));
                (tag, None)
            }
        };
        if recipe.adds_nothing() {
            return Ok(Self {
                tag: Some(from),
                ..preview
            });
        }
        let named = if let Base::Image(reference) = &recipe.base {
            reference
        } else {
            &from
        };
        let env = base.as_ref().map_or(&[][..], |base| &base.env);
        let recipe = &foresee(recipe, named, env, settings, folders)?.recipe;
        let mut plan = Plan::new(recipe, &base.clone().unwrap_or_default(), &settings.secrets)?;
        match base {
            Some(_) => preview.tag = Some(plan.tag()),
            None => plan.hash = "HASH".into(),
        }
        let (steps, tag) = (plan.steps(), preview.tag.as_deref().unwrap_or("TAG"));
        let build = settings.build(
            Source::Steps(&steps),
            Some(&from),
            Path::new("CONTEXT"),
            tag,
        );
        let files = plan
            .context
            .iter()
            .map(|(path, _)| path.display().to_string());
        Ok(Self {
            dockerfile: steps.render()?,
            context: ["Dockerfile".to_owned()].into_iter().chain(files).collect(),
            argv: describe(build),
            ..preview
        })
    }

    /// For a base that is built on a copy of these `files` of its context.
    pub fn on_copy(mut self, files: Vec<String>) -> Self {
        if let Some(context) = self.base_argv.as_mut().and_then(|argv| argv.last_mut()) {
            *context = "BASE-CONTEXT".into();
        }
        Self {
            base_context: files,
            ..self
        }
    }
}

impl Recipe {
    /// With the toolchains that a build would choose now, and the line that says which.
    pub fn with_choices(
        &self,
        folders: &Folders,
        builder: Option<&dyn Builder>,
    ) -> Result<(Self, Option<String>), ImageError> {
        let reference = if let Base::Image(reference) = &self.base {
            reference.as_str()
        } else {
            ""
        };
        let env = inspect(builder, reference).unwrap_or_default().env;
        let Choice { recipe, summary } =
            foresee(self, reference, &env, &Settings::default(), folders)?;
        Ok((recipe, summary))
    }
}

fn inspect(builder: Option<&dyn Builder>, reference: &str) -> Option<Image> {
    builder?
        .inspect(&[reference], Duration::MAX)
        .or_log("inspect the base")??
        .pop()
}

/// The choice of the recipe's last build, or else a new one, which is not remembered.
fn foresee(
    recipe: &Recipe,
    base: &str,
    base_env: &[String],
    settings: &Settings,
    folders: &Folders,
) -> Result<Choice, ImageError> {
    let (mirror, draft) = (
        Mirror::from_env(),
        Plan::new(recipe, &Image::default(), &settings.secrets)?,
    );
    let last = Records::new(folders).recall_silent(&mirror.key(base, recipe, &draft.hash));
    let silent = last
        .filter(|_| !settings.no_cache)
        .unwrap_or_else(|| mirror.ask(recipe, base_env));
    Ok(mirror.choose(recipe, base_env, &silent))
}
