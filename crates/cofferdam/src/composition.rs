//! The project and the command line's recipe, taken together, and what the user is told about them.

use cofferdam_diagnostic::Failure;
use cofferdam_image::{Built, Composer, Concern, Preview, Recipe, Settings};
use cofferdam_project::{Choices, Project};
use cofferdam_runtime::Engine;
use cofferdam_sandbox::Additions;

use crate::{output, project_options};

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

    pub(crate) fn strict(mut self, strict: bool) -> Self {
        self.choices.strict = strict;
        self
    }

    /// What a build would do. It names the Features that cannot be shown yet.
    pub(crate) fn preview(&self, settings: &Settings, engine: Option<&Engine>) -> Result<Preview, Failure> {
        let outline = self.project.outline(&self.choices, &self.recipe)?;
        for id in &outline.missing {
            output::notice(format_args!(
                "{id} is left out, until `cofferdam config --fetch` or a build downloads it"
            ));
        }
        let mut preview = Preview::new(&outline.recipe, settings, engine.map(|engine| engine as _))?;
        preview.tag = preview.tag.filter(|_| !self.project.is_configured());
        Ok(outline.copied.into_iter().fold(preview, Preview::on_copy))
    }

    /// Of the project's Features that have been downloaded, and the command line's.
    pub(crate) fn concerns(&self) -> Result<Vec<Concern>, Failure> {
        // A dependency that is not met was refused earlier, or awaits its download.
        Ok(self.project.outline(&self.choices, &self.recipe)?.recipe.concerns().unwrap_or_default())
    }

    /// Also returns what is amiss with the project's Features, if they were installed just now.
    pub(crate) fn build(&mut self, builder: &Composer<'_>) -> Result<(Built, Vec<Concern>), Failure> {
        self.project.build(&self.choices, &self.recipe, builder)
    }

    /// For `build`, which does not fall back on the last image.
    pub(crate) fn build_alone(&mut self, builder: &Composer<'_>) -> Result<(Built, Vec<Concern>), Failure> {
        let built = self.build(builder)?;
        self.project.require_approval()?;
        Ok(built)
    }

    /// Says what a build goes without.
    pub(crate) fn check_build(&self) -> Result<(), Failure> {
        self.project.require_approval()?;
        project_options::withheld(&self.project.withheld_from_build(&self.choices)?);
        self.project.build_warnings(&self.choices).into_iter().for_each(output::notice);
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
