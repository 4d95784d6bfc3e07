//! From a recipe and its base to the steps of a build, their files and the image's tag. Pure.

use std::path::Path;

use cofferdam_devcontainer::config::expanding_word;
use cofferdam_devcontainer::feature::variables;
use cofferdam_devcontainer::render;
use cofferdam_runtime::builder::{Image, Install, Secret, Steps};
use serde_json::Value;

use crate::feature::files::{Files, digest};
use crate::names::{self, METADATA_LABEL, OWNER_LABEL};
use crate::{Feature, ImageError, Recipe};

#[derive(Debug)]
pub(crate) struct Plan<'a> {
    /// Of every input.
    pub(crate) hash: String,
    pub(crate) context: Files,
    recipe: &'a Recipe,
    secrets: &'a [Secret],
    /// Each Feature's, in the context.
    folders: Vec<String>,
    metadata: String,
    user: String,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(
        recipe: &'a Recipe,
        base: &Image,
        secrets: &'a [Secret],
    ) -> Result<Self, ImageError> {
        let mut entries = metadata_entries(base);
        let base_user = if base.user.is_empty() {
            "root"
        } else {
            &base.user
        };
        let inherited = |key: &str| {
            entries
                .iter()
                .rev()
                .find_map(|entry| entry.get(key)?.as_str())
        };
        let container_user = recipe
            .container_user
            .as_deref()
            .or(inherited("containerUser"))
            .unwrap_or(base_user);
        let remote_user = recipe
            .remote_user
            .as_deref()
            .or(inherited("remoteUser"))
            .unwrap_or(container_user);
        let users = [
            ("_CONTAINER_USER", container_user),
            ("_REMOTE_USER", remote_user),
        ];

        let mut context = Files::default();
        let mut folders = Vec::new();
        for (feature, number) in recipe.features.iter().zip(1..) {
            let name = format!("{number}-{}", feature.metadata.id);
            let folder = Path::new(render::CONTEXT_FOLDER).join(&name);
            context.insert_all(&folder, &feature.files);
            context.insert(folder.join(render::ENV_FILE), env_file(feature, users)?);
            context.insert(folder.join(render::LAUNCHER_FILE), render::LAUNCHER_SCRIPT);
            folders.push(name);
        }

        entries.extend(
            recipe
                .features
                .iter()
                .map(|it| it.metadata.label_entry(&it.label_id)),
        );
        entries.extend(recipe.label_entries.iter().cloned());
        let metadata = Value::from(entries).to_string();
        let user = recipe.user.as_deref().unwrap_or(base_user).to_owned();
        let plan = Self {
            hash: String::new(),
            context,
            recipe,
            secrets,
            folders,
            metadata,
            user,
        };
        let hash = digest([
            &base.id,
            &plan.hashed_steps().render()?,
            &plan.context.digest(),
        ]);
        Ok(Self {
            hash: hash[..32].to_owned(),
            ..plan
        })
    }

    pub(crate) fn steps(&self) -> Steps<'_> {
        let mut steps = self.hashed_steps();
        steps.labels.push((OWNER_LABEL, &self.hash));
        steps
    }

    /// All but the label that holds the hash.
    fn hashed_steps(&self) -> Steps<'_> {
        let Recipe {
            features,
            env,
            workdir,
            ..
        } = self.recipe;
        let installs = features
            .iter()
            .zip(&self.folders)
            .map(|(feature, folder)| Install {
                folder,
                container_env: &feature.metadata.container_env,
                archives: &[],
            });
        Steps {
            installs: installs.collect(),
            secrets: self
                .secrets
                .iter()
                .map(|secret| secret.id.as_str())
                .collect(),
            env: env
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str()))
                .collect(),
            labels: vec![(METADATA_LABEL, &self.metadata)],
            workdir: workdir.as_deref(),
            user: &self.user,
        }
    }

    pub(crate) fn tag(&self) -> String {
        names::tag(&self.hash)
    }
}

fn env_file(feature: &Feature, users: [(&str, &str); 2]) -> Result<String, ImageError> {
    let options = variables(&feature.metadata, &feature.options).map_err(|error| {
        ImageError::InvalidOption {
            feature: feature.metadata.id.clone(),
            reason: error.to_string(),
        }
    })?;
    let (expanding, literal): (Vec<_>, Vec<_>) = (options.iter())
        .map(|(name, value)| (name.as_str(), value.as_str()))
        .partition(|(name, value)| feature.expands(name, value));
    let mut file = render::env_file(users.into_iter().chain(literal));
    file.extend(
        expanding
            .iter()
            .map(|(name, value)| format!("{name}={}\n", expanding_word(value))),
    );
    Ok(file)
}

/// Older tools wrote a lone entry without its list. Like the reference CLI, we take a label that is
/// not JSON for none.
pub(crate) fn metadata_entries(image: &Image) -> Vec<Value> {
    match image
        .labels
        .get(METADATA_LABEL)
        .map(|label| serde_json::from_str(label))
    {
        Some(Ok(Value::Array(entries))) => entries,
        Some(Ok(entry @ Value::Object(_))) => vec![entry],
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::*;

    fn recipe() -> Recipe {
        let a = json!({"id": "a", "options": {"x": {"type": "string", "default": "1"}}});
        let features = vec![
            Feature::sample(a, &[]),
            Feature::sample(json!({"id": "b", "init": true}), &[]),
        ];
        Recipe {
            features,
            ..Recipe::default()
        }
    }

    #[test]
    fn every_input_changes_the_tag_and_an_explicit_default_does_not() {
        let tag = |change: fn(&mut Recipe, &mut Image)| {
            let (mut recipe, mut base) = (recipe(), Image::default());
            change(&mut recipe, &mut base);
            Plan::new(&recipe, &base, &[]).unwrap().tag()
        };
        let tags = [
            tag(|_, _| {}),
            tag(|_, base| base.id = "other".into()),
            tag(|recipe, _| recipe.features.reverse()),
            tag(|recipe, _| {
                recipe.features[0]
                    .options
                    .extend([("x".into(), "2".into())])
            }),
            tag(|recipe, _| recipe.features[1].files.insert("data/file", "")),
            tag(|recipe, _| recipe.remote_user = Some("dev".into())),
            tag(|recipe, _| recipe.user = Some("dev".into())),
            tag(|recipe, _| recipe.workdir = Some("/w".into())),
            tag(|recipe, _| recipe.env.push(("A".into(), "b".into()))),
            tag(|recipe, _| recipe.label_entries.push(json!({}))),
        ];
        assert_eq!(BTreeSet::from_iter(&tags).len(), tags.len());
        assert_eq!(
            tag(|recipe, _| recipe.features[0]
                .options
                .extend([("x".into(), "1".into())])),
            tags[0]
        );
    }

    #[test]
    fn users_and_label_entries_come_from_the_base() {
        let base = Image {
            user: "1000:1000".into(),
            labels: [(
                METADATA_LABEL.into(),
                json!([{"remoteUser": "dev"}]).to_string(),
            )]
            .into(),
            ..Image::default()
        };
        let recipe = recipe();
        let plan = Plan::new(&recipe, &base, &[]).unwrap();
        let dockerfile = plan.steps().render().unwrap();
        let env = plan
            .context
            .get("features/1-a/devcontainer-features.env")
            .unwrap();
        assert_eq!(env, b"_CONTAINER_USER=1000:1000\n_REMOTE_USER=dev\nX=1\n");
        assert!(
            dockerfile.contains(r#"'[{"remoteUser":"dev"},{"id":"a"},{"id":"b","init":true}]'"#)
        );
        assert!(dockerfile.ends_with("USER 1000:1000\n"));
    }
}
