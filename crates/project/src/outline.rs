//! What a build would be made of, found without running, downloading or writing anything.

use cofferdam_diagnostic::Failure;
use cofferdam_image::{Base, Recipe};

use crate::{Choices, Project};

#[derive(Debug)]
pub struct Outline {
    /// The project's part and the command line's, as one.
    pub recipe: Recipe,
    /// The Features that it lacks, because they have not been downloaded.
    pub missing: Vec<String>,
    /// If the base is the project's Dockerfile, the part of its context that the build gets.
    pub copied: Option<Vec<String>>,
}

impl Project {
    pub fn outline(&self, choices: &Choices, top: &Recipe) -> Result<Outline, Failure> {
        let mut recipe = top.clone();
        if !self.is_configured {
            return Ok(Outline { recipe, missing: Vec::new(), copied: None });
        }
        self.refuse_compose(choices)?;
        let gathered = self.gather(choices, &mut self.new_judge())?;
        let mut copied = None;
        recipe.base = match &gathered.dockerfile {
            Some((dockerfile, read)) => {
                let base = dockerfile.in_place();
                let files = read.copied.paths().filter(|path| !path.is_dir());
                let names = files
                    .filter_map(|path| Some(path.strip_prefix(&base.context).ok()?.display().to_string()));
                copied = Some(names.collect());
                Base::Dockerfile(base)
            }
            None => choices.base.clone().unwrap_or(Base::Image(gathered.base_name.clone())),
        };
        let features = gathered.graph.features.iter().map(|found| self.feature(found, &found.folder));
        let place = choices.first.len();
        recipe.features.splice(place..place, features.collect::<Result<Vec<_>, _>>()?);
        self.finish(&mut recipe);
        Ok(Outline { recipe, missing: gathered.graph.missing, copied })
    }
}
