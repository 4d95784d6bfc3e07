//! A dry run.

use std::path::Path;
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_runtime::builder::{Build, Source};
use cofferdam_runtime::{Builder, describe_usual};
use serde::Serialize;

use crate::plan::Plan;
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
    /// Pulls and builds nothing. It asks the builder, if there is one, only about the base.
    pub fn new(
        recipe: &Recipe,
        settings: &Settings,
        builder: Option<&dyn Builder>,
    ) -> Result<Self, ImageError> {
        let describe = |build: Build<'_>| match builder {
            Some(builder) => builder.describe(&build),
            None => describe_usual(&build),
        };
        // The name that a build would use, and the image if the builder has it.
        let look = |reference: &str| {
            let inspect = || {
                builder?
                    .inspect(&[reference], Duration::MAX)
                    .or_log("inspect the base")??
                    .pop()
            };
            match inspect() {
                Some(image) => (names::of_base(reference, &image), Some(image)),
                None => (reference.to_owned(), None),
            }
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
