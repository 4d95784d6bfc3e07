//! An image in two parts: the project's own, and the command line's Features on top of it.
//!
//! So an agent can be added to the project's last image while changes to the project await agreement.

use std::path::Path;

use cofferdam_devcontainer::config::Base as Written;
use cofferdam_diagnostic::Failure;
use cofferdam_image::{Base, Built, Composer, Concern, Event, Feature, Recipe, StrictRefusal};
use cofferdam_registry::Freshness;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::gather::Gathered;
use crate::graph::Found;
use crate::stored::hash;
use crate::{Choices, Project, ProjectError};

#[derive(Debug, Clone, Serialize, Deserialize)]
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

impl Project {
    /// Builds `top` on the project's image. Also returns what is amiss with the project's Features, if they
    /// were installed just now.
    pub fn build(
        &mut self,
        choices: &Choices,
        top: &Recipe,
        builder: &Composer<'_>,
    ) -> Result<(Built, Vec<Concern>), Failure> {
        self.admit_named(choices)?;
        let gathered = self.admit(choices, builder)?;
        if !self.is_configured {
            return Ok((builder.build(top)?, Vec::new()));
        }
        if choices.strict {
            let concerns = self.outline(choices, top)?.recipe.concerns()?;
            if !concerns.is_empty() {
                return Err(StrictRefusal(concerns).into());
            }
        }
        let mut top = top.clone();
        top.features.drain(..choices.first.len());
        self.finish(&mut top);
        let on = |id: &str| Recipe { base: Base::Image(id.to_owned()), ..top.clone() };
        let Some(gathered) = gathered else {
            let last = self.record.last.as_ref().filter(|last| last.can_stand_in(choices, builder));
            return Ok((builder.build(&on(&last.ok_or_else(|| self.unapproved())?.id))?, Vec::new()));
        };
        let key = self.key(&gathered, choices);
        // Only the engine knows whether a Dockerfile of the command line has changed.
        let is_known = !choices.rebuild && !matches!(choices.base, Some(Base::Dockerfile(_)));
        if let Some(last) = self.record.last.as_ref().filter(|last| is_known && last.key == key) {
            if let Some(built) = builder.existing(&on(&last.id), &last.parents)? {
                return Ok((built, Vec::new()));
            } else if last.is_current(builder) {
                return Ok((builder.build(&on(&last.id))?, Vec::new()));
            }
        }
        let (last, concerns) = self.build_own(&gathered, key, choices, builder)?;
        self.record.last = Some(last.clone());
        self.record_file().update(|record| record.last = Some(last.clone()))?;
        Ok((builder.build(&on(&last.id))?, concerns))
    }

    /// What to build, unless there is no configuration or a sandbox may have changed it.
    fn admit(&mut self, choices: &Choices, builder: &Composer<'_>) -> Result<Option<Gathered>, Failure> {
        if self.is_configured && self.held.is_empty() {
            self.refuse_compose(choices)?;
            let budget = builder.budget();
            self.initialize(budget).map_err(|why| budget.explain("initializeCommand", why.into()))?;
            // Nothing is downloaded on the word of a file that a sandbox has written.
            let mut gathered = self.gather(choices, &mut self.new_judge())?;
            self.hold(self.suspects(&gathered.inputs)?)?;
            if self.held.is_empty() {
                if !gathered.graph.missing.is_empty() && choices.freshness != Freshness::Offline {
                    builder.announce(Event::Downloading { features: gathered.graph.missing.clone() });
                }
                self.complete(&mut gathered, choices, budget)?;
                self.approve(&gathered.inputs)?;
                return Ok(Some(gathered));
            }
        }
        self.note_changes()?;
        Ok(None)
    }

    pub(crate) fn refuse_compose(&self, choices: &Choices) -> Result<(), ProjectError> {
        match (&self.config.base, &choices.base) {
            (Written::Compose, None) => Err(ProjectError::Compose(self.origin().into())),
            _ => Ok(()),
        }
    }

    fn key(&self, gathered: &Gathered, choices: &Choices) -> String {
        let parts = json!([
            gathered.base_name,
            gathered.dockerfile.as_ref().map(|(dockerfile, _)| dockerfile.identity()),
            Vec::from_iter(choices.first.iter().map(Feature::digest)),
            Vec::from_iter(gathered.graph.features.iter().map(|found| &found.digest)),
            gathered.inputs.digest(&self.location.root),
            choices.hide,
            env!("CARGO_PKG_VERSION"),
        ]);
        hash(parts.to_string())
    }

    /// The engine gets copies, which hold what was approved and nothing else.
    fn build_own(
        &self,
        gathered: &Gathered,
        key: String,
        choices: &Choices,
        builder: &Composer<'_>,
    ) -> Result<(LastImage, Vec<Concern>), Failure> {
        let Gathered { dockerfile, base_name, graph, inputs } = gathered;
        let staging =
            tempfile::Builder::new().prefix("cofferdam-project-").tempdir().map_err(ProjectError::from)?;
        let mut features = choices.first.clone();
        for (index, found) in graph.features.iter().enumerate() {
            // Read in place first, so that a fault is reported under the real path.
            let mut feature = self.feature(found, &found.folder)?;
            if found.digest.is_none() {
                let copy = staging.path().join(index.to_string());
                inputs.copy(&found.folder, &copy)?;
                feature = self.feature(found, &copy)?;
            }
            features.push(feature);
        }
        let (base, names) = match dockerfile {
            Some((dockerfile, read)) => {
                (Base::Dockerfile(dockerfile.stage(read, staging.path())?), dockerfile.needs.images.clone())
            }
            None => (choices.base.clone().unwrap_or(Base::Image(base_name.clone())), vec![base_name.clone()]),
        };
        let recipe = Recipe { base, features, ..self.users() };
        let built = builder.build(&recipe)?;
        // BuildKit keeps the images that it pulls to itself, so some have no ID.
        let parents = names.into_iter().filter_map(|name| builder.image_id(&name).map(|id| (name, id)));
        let entry_count = built.metadata.len();
        let last = LastImage {
            id: built.image_id,
            key,
            parents: parents.collect(),
            hide: choices.hide.clone(),
            config: self.config.document.text().to_owned(),
            base_name: base_name.clone(),
            base_entries: built.metadata[..entry_count.saturating_sub(recipe.features.len())].to_vec(),
            entry_count,
        };
        // The order has settled the dependencies, and a sandbox acts on the run-time fields.
        let mut concerns = recipe.concerns().unwrap_or_default();
        concerns.retain(|concern| !matches!(concern, Concern::RunTimeFields { .. }));
        Ok((last, concerns))
    }

    /// A recipe that only names the users.
    fn users(&self) -> Recipe {
        let user = |user: &Option<String>| {
            user.as_ref().map(|user| self.variables.expand(user)).filter(|user| !user.is_empty())
        };
        Recipe {
            container_user: user(&self.config.metadata.container_user),
            remote_user: user(&self.config.metadata.remote_user),
            ..Recipe::default()
        }
    }

    pub(crate) fn feature(&self, found: &Found, folder: &Path) -> Result<Feature, Failure> {
        let options = found
            .wanted
            .values(found.about.options.contains_key("version"))
            .map_err(ProjectError::Features)?;
        let options = options.into_iter().map(|(name, value)| (name, self.variables.expand(&value)));
        let mut feature = Feature::from_folder(folder, options.collect())?;
        (feature.label_id, feature.expands_options) = (found.wanted.id.clone(), true);
        Ok(feature)
    }

    /// Puts the configuration into the last layer, so that a change to a command reinstalls nothing.
    pub(crate) fn finish(&self, recipe: &mut Recipe) {
        Recipe { container_user: recipe.container_user, remote_user: recipe.remote_user, .. } = self.users();
        let is_portable = |name: &str, value: &str| {
            let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            is_name && self.variables.expand(value) == value && !value.contains(['\n', '\r'])
        };
        let env =
            self.config.metadata.container_env.iter().filter(|(name, value)| is_portable(name, &value.0));
        recipe.env.extend(env.map(|(name, value)| (name.clone(), value.0.clone())));
        recipe.label_entries.push(self.config.label_entry());
    }
}

impl LastImage {
    fn is_current(&self, builder: &Composer<'_>) -> bool {
        let has = |name: &String, id: &String| builder.image_id(name).as_ref() == Some(id);
        has(&self.id, &self.id) && self.parents.iter().all(|(name, id)| has(name, id))
    }

    /// Not if it has another base than the user names, or may hold a file that is now hidden.
    fn can_stand_in(&self, choices: &Choices, builder: &Composer<'_>) -> bool {
        choices.base_name().is_none_or(|name| name == self.base_name)
            && choices.hide.iter().all(|glob| self.hide.contains(glob))
            && builder.image_id(&self.id).is_some()
    }
}
