//! The project's own image. The command line's Features go on top of it.
//!
//! So an agent can be added to the project's last image while changes to the project await
//! agreement.

use std::path::Path;

use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_image::{Base, Built, Composer, Concern, Feature, Recipe};
use cofferdam_store::{Keyed, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::recipe::users;
use super::sources::Sources;
use crate::ProjectError;
use crate::config::{Choices, Configuration};

/// How many images a repository's worktrees can take over from each other.
const MAX_SHARED: usize = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastImage {
    id: String,
    /// A hash of the project's own inputs.
    key: String,
    /// The images that it was built from, by name and ID.
    parents: Vec<(String, String)>,
    /// The globs of what was kept out of it.
    hide: Vec<String>,
    pub(crate) config: String,
    pub(crate) base_name: String,
    pub(crate) base_entries: Vec<Value>,
    pub(crate) entry_count: usize,
}

impl LastImage {
    pub(crate) fn under(&self, top: &Recipe) -> Recipe {
        Recipe {
            base: Base::Image(self.id.clone()),
            ..top.clone()
        }
    }

    /// Not if it has another base than the user names, or may hold a file that is now hidden.
    pub(crate) fn can_stand_in(&self, choices: &Choices, builder: &Composer<'_>) -> bool {
        choices
            .base_name()
            .is_none_or(|name| name == self.base_name)
            && choices
                .hide
                .hide
                .iter()
                .all(|glob| self.hide.contains(glob))
            && builder.image_id(&self.id).is_some()
    }

    fn is_current(&self, builder: &Composer<'_>) -> bool {
        let has = |name: &String, id: &String| builder.image_id(name).as_ref() == Some(id);
        has(&self.id, &self.id) && self.parents.iter().all(|(name, id)| has(name, id))
    }
}

/// The image of sources that have been approved.
pub(crate) struct OwnImage<'a> {
    pub(crate) configuration: &'a Configuration,
    pub(crate) sources: &'a Sources,
    pub(crate) choices: &'a Choices,
    pub(crate) cache: &'a Path,
    pub(crate) builder: &'a Composer<'a>,
}

impl OwnImage<'_> {
    /// One that was built from the same inputs, in this worktree or another, and `top` on it if
    /// that exists.
    pub(crate) fn find(
        &self,
        last: Option<&LastImage>,
        top: &Recipe,
    ) -> Result<Option<(LastImage, Option<Built>)>, Failure> {
        // Only the engine knows whether a Dockerfile of the command line has changed.
        if self.choices.rebuild || matches!(self.choices.base, Some(Base::Dockerfile(_))) {
            return Ok(None);
        }
        let key = self.key()?;
        let shared = self
            .shared()
            .load()
            .or_log("read the repository's images")
            .unwrap_or_default();
        let others = shared.iter().filter(|image| Some(*image) != last);
        for image in last
            .into_iter()
            .chain(others)
            .filter(|image| image.key == key)
        {
            let built = self.builder.existing(&image.under(top), &image.parents)?;
            if built.is_some() || image.is_current(self.builder) {
                return Ok(Some((image.clone(), built)));
            }
        }
        Ok(None)
    }

    /// Also returns what is amiss with the project's Features.
    pub(crate) fn build(&self) -> Result<(LastImage, Vec<Concern>), Failure> {
        let Sources {
            dockerfile,
            base_name,
            ..
        } = self.sources;
        let staging = self.builder.scratch("cofferdam-project-");
        let staging = staging.map_err(ProjectError::from)?;
        let recipe = self.stage(staging.path())?;
        let built = self.builder.build(&recipe)?;
        let names = dockerfile
            .as_ref()
            .map_or(vec![base_name.clone()], |(it, _)| it.needs.images.clone());
        let mut parents = Vec::new();
        for name in names {
            // BuildKit keeps the images that it pulls to itself, so some have no ID.
            if let Some(id) = self.builder.image_id(&name) {
                parents.push((name, id));
            }
        }
        let entry_count = built.metadata.len();
        let image = LastImage {
            id: built.image_id,
            key: self.key()?,
            parents,
            hide: self.choices.hide.hide.clone(),
            config: self.configuration.config.document.text().to_owned(),
            base_name: base_name.clone(),
            base_entries: built.metadata[..entry_count.saturating_sub(recipe.features.len())]
                .to_vec(),
            entry_count,
        };
        let shared = self.shared().update(|images| {
            images.retain(|other| other.key != image.key);
            images.insert(0, image.clone());
            images.truncate(MAX_SHARED);
        });
        shared.or_log("share the image with other worktrees");
        // The order has settled the dependencies, and a sandbox acts on the run-time fields.
        let mut concerns = recipe.concerns().unwrap_or_default();
        concerns.retain(|concern| !matches!(concern, Concern::RunTimeFields { .. }));
        Ok((image, concerns))
    }

    /// The engine gets copies, which hold what was approved and nothing else.
    fn stage(&self, staging: &Path) -> Result<Recipe, Failure> {
        let Sources {
            dockerfile,
            base_name,
            graph,
            inputs,
        } = self.sources;
        let variables = &self.configuration.variables;
        let mut features = self.choices.first.clone();
        for (index, found) in graph.features.iter().enumerate() {
            // Read in place first, so that a fault is reported under the real path.
            let mut feature = Feature::configured(found, &found.folder, variables)?;
            if found.digest.is_none() {
                let copy = staging.join(index.to_string());
                inputs.copy(&found.folder, &copy)?;
                feature = Feature::configured(found, &copy, variables)?;
            }
            features.push(feature);
        }
        let base = match dockerfile {
            Some((dockerfile, selection)) => {
                Base::Dockerfile(dockerfile.stage(selection, staging)?)
            }
            None => self
                .choices
                .base
                .clone()
                .unwrap_or(Base::Image(base_name.clone())),
        };
        Ok(Recipe {
            base,
            features,
            ..users(self.configuration)
        })
    }

    /// It holds the worktree's path only where a variable puts that into the image.
    fn key(&self) -> Result<String, Failure> {
        let Configuration {
            location,
            variables,
            ..
        } = self.configuration;
        let mut features = Vec::new();
        for found in &self.sources.graph.features {
            features.push(json!([
                found.digest,
                location.short(&found.folder),
                found.options(variables)?
            ]));
        }
        let Recipe {
            container_user,
            remote_user,
            ..
        } = users(self.configuration);
        let parts = json!([
            location.short(&location.file),
            self.sources.base_name,
            self.sources
                .dockerfile
                .as_ref()
                .map(|(dockerfile, _)| dockerfile.identity(location)),
            Vec::from_iter(self.choices.first.iter().map(Feature::digest)),
            features,
            [container_user, remote_user],
            self.sources.inputs.digest(&location.root),
            self.choices.hide.hide,
            env!("CARGO_PKG_VERSION"),
        ]);
        Ok(digest(parts.to_string(), 64))
    }

    /// The repository's newest images.
    fn shared(&self) -> Keyed<Vec<LastImage>> {
        Keyed::new(
            &self.cache.join("project-images"),
            self.configuration.location.repository(),
        )
    }
}
