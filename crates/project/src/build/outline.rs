//! What a build would be made of, found without running, downloading or writing anything.

use cofferdam_diagnostic::Failure;
use cofferdam_image::{Base, Feature, Recipe};

use super::recipe::top_recipe;
use super::sources::Sources;
use crate::config::{Choices, Configuration};

#[derive(Debug)]
pub struct Outline {
    /// The project's part and the command line's, as one.
    pub recipe: Recipe,
    /// The Features that it lacks, because they have not been downloaded.
    pub missing: Vec<String>,
    /// If the base is the project's Dockerfile, the part of its context that the build gets.
    pub copied: Option<Vec<String>>,
}

impl Outline {
    pub(crate) fn new(
        configuration: &Configuration,
        sources: Sources,
        choices: &Choices,
        top: &Recipe,
    ) -> Result<Self, Failure> {
        let (mut recipe, mut copied) = (top_recipe(configuration, top.clone()), None);
        recipe.base = choices
            .base
            .clone()
            .unwrap_or(Base::Image(sources.base_name));
        if let Some((dockerfile, selection)) = &sources.dockerfile {
            let base = dockerfile.in_place();
            let files = selection.copied.paths().filter(|path| !path.is_dir());
            let names = files.filter_map(|path| path.strip_prefix(&base.context).ok());
            copied = Some(names.map(|name| name.display().to_string()).collect());
            recipe.base = Base::Dockerfile(base);
        }
        for (index, found) in sources.graph.features.iter().enumerate() {
            let feature = Feature::configured(found, &found.folder, &configuration.variables)?;
            recipe.features.insert(choices.first.len() + index, feature);
        }
        Ok(Self {
            recipe,
            missing: sources.graph.missing,
            copied,
        })
    }
}
