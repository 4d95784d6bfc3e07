//! A dry run.

use std::path::Path;

use cofferdam_runtime::{Engine, Kind};
use serde::Serialize;

use super::{Settings, argv, base, inspect};
use crate::{Base, ImageError, Recipe};

/// What a build would do.
#[derive(Debug, Serialize, schemars::JsonSchema)]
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
    /// Pulls and builds nothing. It asks the engine, if there is one, only about the base.
    pub fn new(recipe: &Recipe, settings: &Settings, engine: Option<&Engine>) -> Result<Self, ImageError> {
        let kind = engine.map_or(Kind::Docker, Engine::kind);
        let shown = |args: argv::Args| {
            let args = args.iter().map(|arg| arg.to_string_lossy().into_owned());
            [kind.program().to_owned()].into_iter().chain(args).collect()
        };
        let (from, base, base_argv) = match &recipe.base {
            Base::Image(reference) => {
                let base = engine.and_then(|engine| inspect::quietly(engine, reference));
                let built_on = base.as_ref().filter(|_| !recipe.adds_nothing());
                let from = built_on.map_or(reference.clone(), |base| base::from_name(reference, base));
                (from, base, None)
            }
            Base::Dockerfile(dockerfile) => {
                let name = base::dockerfile_name(dockerfile)?;
                let below = dockerfile.base_image.as_deref().map(|reference| {
                    let found = engine.and_then(|engine| inspect::quietly(engine, reference));
                    found.map_or(reference.to_owned(), |found| base::from_name(reference, &found))
                });
                let args = settings.base_args(kind, dockerfile, below.as_deref(), &name);
                (format!("{}:{name}", crate::REPOSITORY), None, Some(shown(args)))
            }
        };
        if recipe.adds_nothing() {
            return Ok(Self {
                tag: Some(from),
                dockerfile: String::new(),
                context: vec![],
                base_argv,
                base_context: vec![],
                argv: vec![],
            });
        }
        let plan = settings.plan(recipe, &base.clone().unwrap_or_default())?;
        let tag = base.map(|_| plan.tag());
        let argv =
            shown(settings.feature_args(kind, &from, tag.as_deref().unwrap_or("TAG"), Path::new("CONTEXT")));
        let context = plan.context.iter().map(|(path, _)| path.display().to_string()).collect();
        let dockerfile =
            if tag.is_some() { plan.dockerfile } else { plan.dockerfile.replace(&plan.hash, "HASH") };
        Ok(Self { tag, dockerfile, context, base_argv, base_context: vec![], argv })
    }

    /// For a base that is built on a copy of these `files` of its context.
    pub fn on_copy(mut self, files: Vec<String>) -> Self {
        self.base_argv
            .iter_mut()
            .filter_map(|argv| argv.last_mut())
            .for_each(|last| *last = "BASE-CONTEXT".into());
        Self { base_context: files, ..self }
    }
}
