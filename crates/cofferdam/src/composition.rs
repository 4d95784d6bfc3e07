//! An image in two parts: the project's own, and the command line's Features on top of it.
//!
//! So an agent can be added to the project's last image while changes to the project await agreement.

use std::mem;

use cofferdam_diagnostic::Failure;
use cofferdam_engine::Engine;
use cofferdam_image::{Base, Builder, Built, Concern, ImageError, Recipe};
use cofferdam_project::{Choices, Project};
use cofferdam_sandbox::{Additions, Folders, Workspace};

use crate::project_options::{self, ProjectOptions};

pub(crate) struct Composition {
    project: Project,
    choices: Choices,
    recipe: Recipe,
}

impl Composition {
    /// `recipe` is the command line's, and `names_base` says whether its base was given.
    pub(crate) fn new(
        options: &ProjectOptions,
        workspace: &Workspace,
        folders: &Folders,
        recipe: Recipe,
        names_base: bool,
        rebuild: bool,
    ) -> Result<Self, Failure> {
        let project = match options.no_config {
            true => Project::none(workspace, folders)?,
            false => Project::open(workspace, folders, options.config.as_deref())?,
        };
        let choices = Choices { base: names_base.then(|| recipe.base.clone()), rebuild, ..options.choices() };
        Ok(Self { project, choices, recipe })
    }

    pub(crate) fn is_configured(&self) -> bool {
        self.project.is_configured()
    }

    /// Both parts as one recipe, to be shown.
    pub(crate) fn preview(&self) -> Result<Recipe, Failure> {
        let mut recipe = self.recipe.clone();
        if self.is_configured() {
            let own = self.project.preview(&self.choices)?;
            recipe.features.splice(..0, own.features);
            recipe.base = own.base;
            self.project.finish(&mut recipe);
        }
        Ok(recipe)
    }

    /// Also returns what is amiss with the project's Features, if they were installed just now.
    pub(crate) fn build(
        &mut self,
        engine: &Engine,
        builder: &Builder<'_>,
    ) -> Result<(Built, Vec<Concern>), Failure> {
        let mut recipe = self.recipe.clone();
        // The project's Features need a company's certificates as much as any.
        let (first, rest) =
            mem::take(&mut recipe.features).into_iter().partition(|feature| feature.label_id == "ca-bundle");
        self.choices.first = first;
        let Some((id, concerns)) = self.project.base_image(&self.choices, engine, builder)? else {
            return Ok((builder.build(&self.recipe)?, Vec::new()));
        };
        (recipe.base, recipe.features) = (Base::Image(id), rest);
        self.project.finish(&mut recipe);
        Ok((builder.build(&recipe)?, concerns))
    }

    /// For `build`, which does not fall back on the last image.
    pub(crate) fn build_alone(
        &mut self,
        engine: &Engine,
        builder: &Builder<'_>,
        strict: bool,
    ) -> Result<Built, Failure> {
        let (built, concerns) = self.build(engine, builder)?;
        self.project.require_approval()?;
        if strict && self.is_configured() {
            let all = self.project.preview(&self.choices)?.concerns()?;
            if !all.is_empty() {
                return Err(ImageError::Strict(all).into());
            }
        }
        crate::image_options::announce(&concerns);
        Ok(built)
    }

    /// Says what a build goes without.
    pub(crate) fn check_build(&self) -> Result<(), Failure> {
        self.project.require_approval()?;
        project_options::withheld(&self.project.withheld_from_build(&self.choices)?);
        self.project.build_warnings().into_iter().for_each(crate::output::notice);
        Ok(())
    }

    /// What the sandbox gets. Without `built`, as far as that can be known beforehand.
    pub(crate) fn additions(&mut self, built: Option<&Built>) -> Result<Additions, Failure> {
        let environment = match built {
            Some(built) => self.project.environment(&self.choices, built)?,
            None => self.project.preview_environment(&self.choices)?,
        };
        Ok(project_options::announce(&self.project, environment))
    }
}
