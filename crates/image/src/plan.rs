//! From a recipe and its base to a build context and its tag. Pure.

use std::path::Path;

use cofferdam_devcontainer::config::expanding_word;
use cofferdam_devcontainer::feature::variables;
use cofferdam_devcontainer::render::{self, Dockerfile, Install};
use serde_json::Value;

use crate::feature::files::{Files, digest};
use crate::{ImageError, Recipe};

/// Holds the tags of what we build. No engine pulls a `localhost/` name from a public registry.
pub const REPOSITORY: &str = "localhost/cofferdam";
/// On every image that we build, with its tag in [`REPOSITORY`] as the value. Images built on top inherit it.
pub const OWNER_LABEL: &str = "dev.cofferdam.image";
pub(crate) const METADATA_LABEL: &str = "devcontainer.metadata";

/// What the engine knows of an image.
#[derive(Debug, Clone, Default)]
pub(crate) struct Image {
    pub(crate) id: String,
    pub(crate) tags: Vec<String>,
    pub(crate) digests: Vec<String>,
    pub(crate) user: String,
    pub(crate) env: Vec<String>,
    /// The entries of its `devcontainer.metadata` label.
    pub(crate) metadata: Vec<Value>,
}

#[derive(Debug)]
pub(crate) struct Plan {
    /// Of every input.
    pub(crate) hash: String,
    pub(crate) dockerfile: String,
    pub(crate) context: Files,
}

impl Plan {
    pub(crate) fn new(recipe: &Recipe, base: &Image, secrets: &[&str]) -> Result<Self, ImageError> {
        let base_user = if base.user.is_empty() { "root" } else { &base.user };
        let inherited = |key: &str| base.metadata.iter().rev().find_map(|entry| entry.get(key)?.as_str());
        let container_user =
            recipe.container_user.as_deref().or(inherited("containerUser")).unwrap_or(base_user);
        let remote_user = recipe.remote_user.as_deref().or(inherited("remoteUser")).unwrap_or(container_user);

        let mut context = Files::default();
        let mut folders = Vec::new();
        for (feature, number) in recipe.features.iter().zip(1..) {
            let options = variables(&feature.metadata, &feature.options).map_err(|error| {
                ImageError::InvalidOption { feature: feature.metadata.id.clone(), reason: error.to_string() }
            })?;
            let (expanding, options): (Vec<_>, Vec<_>) = (options.iter())
                .map(|(name, value)| (name.as_str(), value.as_str()))
                .partition(|(name, value)| feature.expands(name, value));
            let users = [("_CONTAINER_USER", container_user), ("_REMOTE_USER", remote_user)];
            let name = format!("{number}-{}", feature.metadata.id);
            let folder = Path::new(render::CONTEXT_FOLDER).join(&name);
            context.insert_all(&folder, &feature.files);
            let mut env_file = render::env_file(users.into_iter().chain(options));
            env_file
                .extend(expanding.iter().map(|(name, value)| format!("{name}={}\n", expanding_word(value))));
            context.insert(folder.join(render::ENV_FILE), env_file);
            context.insert(folder.join(render::LAUNCHER_FILE), render::LAUNCHER_SCRIPT);
            folders.push(name);
        }

        let features = recipe.features.iter().map(|feature| feature.metadata.label_entry(&feature.label_id));
        let entries =
            base.metadata.iter().cloned().chain(features).chain(recipe.label_entries.iter().cloned());
        let metadata = Value::from_iter(entries).to_string();
        let installs = recipe.features.iter().zip(&folders);
        let mut dockerfile = Dockerfile {
            installs: installs
                .map(|(feature, folder)| Install { folder, container_env: &feature.metadata.container_env })
                .collect(),
            secrets: secrets.to_vec(),
            env: recipe.env.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect(),
            labels: vec![(METADATA_LABEL, &metadata)],
            workdir: recipe.workdir.as_deref(),
            user: recipe.user.as_deref().unwrap_or(base_user),
        };
        let hash = digest([&base.id, &dockerfile.render()?, &context.digest()])[..32].to_owned();
        dockerfile.labels.push((OWNER_LABEL, &hash));
        let dockerfile = dockerfile.render()?;
        context.insert("Dockerfile", dockerfile.as_str());
        Ok(Self { hash, dockerfile, context })
    }

    pub(crate) fn tag(&self) -> String {
        format!("{REPOSITORY}:{}", self.hash)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::*;
    use crate::Feature;

    fn recipe() -> Recipe {
        let a = json!({"id": "a", "options": {"x": {"type": "string", "default": "1"}}});
        let features = vec![Feature::sample(a, &[]), Feature::sample(json!({"id": "b", "init": true}), &[])];
        Recipe { features, ..Recipe::default() }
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
            tag(|recipe, _| recipe.features[0].options.extend([("x".into(), "2".into())])),
            tag(|recipe, _| recipe.features[1].files.insert("data/file", "")),
            tag(|recipe, _| recipe.remote_user = Some("dev".into())),
            tag(|recipe, _| recipe.user = Some("dev".into())),
            tag(|recipe, _| recipe.workdir = Some("/w".into())),
            tag(|recipe, _| recipe.env.push(("A".into(), "b".into()))),
            tag(|recipe, _| recipe.label_entries.push(json!({}))),
        ];
        assert_eq!(BTreeSet::from_iter(&tags).len(), tags.len());
        assert_eq!(tag(|recipe, _| recipe.features[0].options.extend([("x".into(), "1".into())])), tags[0]);
    }

    #[test]
    fn users_and_label_entries_come_from_the_base() {
        let base = Image {
            user: "1000:1000".into(),
            metadata: vec![json!({"remoteUser": "dev"})],
            ..Image::default()
        };
        let plan = Plan::new(&recipe(), &base, &[]).unwrap();
        let env = plan.context.get("features/1-a/devcontainer-features.env").unwrap();
        assert_eq!(env, b"_CONTAINER_USER=1000:1000\n_REMOTE_USER=dev\nX=1\n");
        assert!(plan.dockerfile.contains(r#"'[{"remoteUser":"dev"},{"id":"a"},{"id":"b","init":true}]'"#));
        assert!(plan.dockerfile.ends_with("USER 1000:1000\n"));
    }
}
