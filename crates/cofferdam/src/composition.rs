//! The project and the command line's recipe, taken together, and what the user is told about them.

use cofferdam_diagnostic::Failure;
use cofferdam_image::{Builder, Built, Concern, ImageError, Recipe};
use cofferdam_project::{Choices, Project};
use cofferdam_sandbox::Additions;

use crate::project_options;

pub(crate) struct Composition {
    project: Project,
    choices: Choices,
    recipe: Recipe,
}

impl Composition {
    /// `recipe` is the command line's.
    pub(crate) fn new(project: Project, choices: Choices, recipe: Recipe) -> Self {
        // The project's Features need a company's certificates as much as any.
        let first = recipe.features.iter().take_while(|feature| feature.label_id == "ca-bundle");
        Self { project, choices: Choices { first: first.cloned().collect(), ..choices }, recipe }
    }

    pub(crate) fn is_configured(&self) -> bool {
        self.project.is_configured()
    }

    /// Both parts as one recipe, to be shown.
    pub(crate) fn preview(&self) -> Result<Recipe, Failure> {
        self.project.preview(&self.choices, &self.recipe)
    }

    /// Also returns what is amiss with the project's Features, if they were installed just now.
    pub(crate) fn build(&mut self, builder: &Builder<'_>) -> Result<(Built, Vec<Concern>), Failure> {
        self.project.build(&self.choices, &self.recipe, builder)
    }

    /// For `build`, which does not fall back on the last image.
    pub(crate) fn build_alone(&mut self, builder: &Builder<'_>, strict: bool) -> Result<Built, Failure> {
        let (built, concerns) = self.build(builder)?;
        self.project.require_approval()?;
        if strict && self.is_configured() {
            let all = self.preview()?.concerns()?;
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
        self.project.build_warnings(&self.choices).into_iter().for_each(crate::output::notice);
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
