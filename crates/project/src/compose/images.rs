//! Finds or builds the services' images.

use std::collections::BTreeMap;

use cofferdam_devcontainer::config::Build;
use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_image::{Base, Composer};
use cofferdam_store::{Keyed, digest};
use serde::{Deserialize, Serialize};

use super::reader::Reader;
use super::{Asked, Compose, Record};
use crate::ProjectError;
use crate::dockerfile::{Dockerfile, Selection};

/// How many images a repository's worktrees can take over from each other.
const MAX_SHARED: usize = 128;

/// `None` if it needs something that is withheld.
#[derive(Debug)]
pub(super) struct Recipe(Option<(Dockerfile, Selection)>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Made {
    key: String,
    id: String,
    /// The images that it was built from, by name and ID.
    parents: Vec<(String, String)>,
}

impl Recipe {
    pub(super) fn gather(build: &Build, reader: &mut Reader<'_>) -> Result<Self, Failure> {
        let (configuration, known) = (reader.asked.configuration, reader.known);
        let Some(dockerfile) = Dockerfile::judge(configuration, build, &mut reader.judge)? else {
            return Ok(Self(None));
        };
        let selection = Selection::of(
            &dockerfile,
            &configuration.location,
            reader.hidden()?,
            known,
        )?;
        reader.inputs.extend(&selection.recipe);
        reader.inputs.extend(&selection.copied);
        Ok(Self(Some((dockerfile, selection))))
    }
}

impl Compose {
    /// `may_build` is asked before the first build.
    pub(crate) fn find_images(
        &mut self,
        asked: &Asked<'_>,
        builder: &Composer<'_>,
        may_build: &dyn Fn(&Self) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (last, location) = (self.record.load()?, &asked.configuration.location);
        let unapproved = ProjectError::Unapproved(location.all_short(&self.held));
        let mut built = BTreeMap::new();
        if self.held.is_empty() {
            self.approval.approve(&self.inputs)?;
            for (name, recipe) in &self.recipes {
                let why = format!("the build of {name} needs a grant from `cofferdam trust`");
                let withheld = ProjectError::Compose {
                    path: self.origin.clone().into(),
                    why,
                };
                let recipe = recipe.0.as_ref().ok_or(withheld)?;
                built.insert(
                    name.clone(),
                    find_or_build(recipe, asked, builder, &|| may_build(self))?,
                );
            }
            let now = Record {
                chosen: asked.choices.compose.clone(),
                texts: self.texts.clone(),
                images: built.clone(),
            };
            if now != last {
                self.record.update(|record| *record = now)?;
            }
        } else {
            self.approval.hold(&self.held)?;
            built = last.images;
        }
        let mut names = Vec::new();
        for (name, service) in &self.others {
            match (&service.build, built.get(name), &service.image) {
                (Some(_), Some(id), _) | (None, _, Some(id)) => names.push(id.as_str()),
                _ => return Err(unapproved.into()),
            }
        }
        if !names.is_empty() {
            let found = builder
                .find(&names)
                .map_err(|error| match Failure::from(error) {
                    unknown if unknown.code == "unknown_base" => Failure {
                        hint: format!(
                            "check that name in {}, and your login to its registry",
                            self.origin
                        ),
                        ..unknown
                    },
                    other => other,
                })?;
            self.images = self.others.keys().cloned().zip(found).collect();
        }
        Ok(())
    }
}

fn find_or_build(
    (dockerfile, selection): &(Dockerfile, Selection),
    Asked {
        configuration,
        choices,
        folders,
        ..
    }: &Asked<'_>,
    builder: &Composer<'_>,
    may_build: &dyn Fn() -> Result<(), Failure>,
) -> Result<String, Failure> {
    let location = &configuration.location;
    let parts = serde_json::json!([
        dockerfile.identity(location),
        selection.copied.digest(&location.root)
    ]);
    let key = digest(parts.to_string(), 64);
    let shared =
        Keyed::<Vec<Made>>::new(&folders.cache.join("service-images"), location.repository());
    let has = |name: &String, id: &String| builder.image_id(name).as_ref() == Some(id);
    let is_current = |it: &Made| {
        it.key == key && has(&it.id, &it.id) && it.parents.iter().all(|(name, id)| has(name, id))
    };
    let earlier = shared.load().or_log("read the repository's images");
    if let Some(made) = earlier
        .into_iter()
        .flatten()
        .find(is_current)
        .filter(|_| !choices.rebuild)
    {
        return Ok(made.id);
    }
    may_build()?;
    let staging = builder
        .scratch("cofferdam-service-")
        .map_err(ProjectError::from)?;
    let recipe = cofferdam_image::Recipe {
        base: Base::Dockerfile(dockerfile.stage(selection, staging.path())?),
        ..Default::default()
    };
    let id = builder.build(&recipe)?.image_id;
    let parents = dockerfile.needs.images.iter();
    let parents = parents.filter_map(|name| Some((name.clone(), builder.image_id(name)?)));
    let made = Made {
        key,
        id: id.clone(),
        parents: parents.collect(),
    };
    let saved = shared.update(|all| {
        all.retain(|other| other.key != made.key);
        all.insert(0, made);
        all.truncate(MAX_SHARED);
    });
    saved.or_log("share the image with other worktrees");
    Ok(id)
}
