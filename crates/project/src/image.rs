//! The project's own image: its base or Dockerfile, and its Features. The command line's go on top.

use std::path::{Path, PathBuf};

use cofferdam_devcontainer::config::{Base as Written, Document, Lockfile};
use cofferdam_diagnostic::Failure;
use cofferdam_engine::Engine;
use cofferdam_image::{Base, Builder, Concern, DEFAULT_BASE, Feature, Recipe};
use cofferdam_registry::{Freshness, Store};
use serde_json::json;

use crate::context::{Dockerfile, Read};
use crate::graph::{Found, Graph, Sources};
use crate::inputs::Inputs;
use crate::project::LastImage;
use crate::stored::{self, hash};
use crate::trust::Judge;
use crate::{Project, ProjectError, location};

/// What the user says about the project's image.
#[derive(Debug, Clone, Default)]
pub struct Choices {
    /// In place of the project's image or Dockerfile.
    pub base: Option<Base>,
    /// Installed before the project's Features.
    pub first: Vec<Feature>,
    pub freshness: Freshness,
    pub locking: Locking,
    pub rebuild: bool,
    /// Real paths that are left out of the build context.
    pub hidden: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Locking {
    /// Obey the lockfile, if there is one.
    #[default]
    Read,
    /// Fail unless it pins every Feature, and no other.
    Frozen,
    Write,
}

/// All that a build reads of the project.
#[derive(Debug)]
pub(crate) struct Gathered {
    pub(crate) dockerfile: Option<(Dockerfile, Read)>,
    /// The name of the image that it all starts from.
    pub(crate) base_name: String,
    pub(crate) graph: Graph,
    pub(crate) inputs: Inputs,
}

impl Project {
    /// The ID of the project's image, and the concerns of a build if it took one. `None` without a project.
    pub fn base_image(
        &mut self,
        choices: &Choices,
        engine: &Engine,
        builder: &Builder<'_>,
    ) -> Result<Option<(String, Vec<Concern>)>, Failure> {
        if self.is_configured && self.held.is_empty() {
            self.refuse_compose(choices)?;
            self.initialize()?;
            // Nothing is downloaded on the word of a file that a sandbox has written.
            let mut gathered = self.gather(choices, &mut Judge::new(&self.grants))?;
            self.hold(self.suspects(&gathered.inputs)?)?;
            if self.held.is_empty() {
                self.complete(&mut gathered, choices)?;
                self.approve(&gathered.inputs)?;
                return self.build(&gathered, choices, engine, builder).map(Some);
            }
        }
        if !self.held.is_empty() {
            self.note_changes()?;
        }
        match &self.record.last {
            Some(last) if image_ids(engine, [&last.id]).is_none() => Err(self.unapproved().into()),
            last => Ok(last.as_ref().map(|last| (last.id.clone(), Vec::new()))),
        }
    }

    /// The recipe of the project's image, from what has been downloaded. It runs and writes nothing.
    pub fn preview(&self, choices: &Choices) -> Result<Recipe, Failure> {
        self.refuse_compose(choices)?;
        let gathered = self.gather(choices, &mut Judge::new(&self.grants))?;
        let base = match &gathered.dockerfile {
            Some((dockerfile, _)) => Base::Dockerfile(dockerfile.in_place()),
            None => choices.base.clone().unwrap_or(Base::Image(gathered.base_name.clone())),
        };
        let features = gathered.graph.features.iter().map(|found| self.feature(found, &found.folder));
        Ok(self.recipe(base, choices, features.collect::<Result<_, _>>()?))
    }

    /// Fails if inputs were changed in a sandbox.
    pub fn require_approval(&self) -> Result<(), ProjectError> {
        if self.held.is_empty() { Ok(()) } else { Err(self.unapproved()) }
    }

    fn unapproved(&self) -> ProjectError {
        ProjectError::Unapproved(self.held.iter().map(|path| self.location.short(path).to_owned()).collect())
    }

    fn refuse_compose(&self, choices: &Choices) -> Result<(), ProjectError> {
        match (&self.config.base, &choices.base) {
            (Written::Compose, None) => Err(ProjectError::Compose(self.origin().into())),
            _ => Ok(()),
        }
    }

    /// Touches no network.
    pub(crate) fn gather(&self, choices: &Choices, judge: &mut Judge<'_>) -> Result<Gathered, Failure> {
        let known = &self.record.approved;
        let dockerfile = match (&self.config.base, &choices.base) {
            (Written::Dockerfile(build), None) => Dockerfile::judge(self, build, judge)?,
            _ => None,
        };
        let read = dockerfile.as_ref().map(|file| file.read(self, &choices.hidden, known)).transpose()?;
        let base_name = match (&choices.base, &dockerfile, &self.config.base) {
            (Some(Base::Image(name)), ..) => name.clone(),
            (Some(Base::Dockerfile(other)), ..) => other.file.display().to_string(),
            (None, Some(dockerfile), _) => dockerfile.needs.base.clone(),
            (None, None, Written::Image(name)) => self.variables.expand(name),
            (None, None, _) => DEFAULT_BASE.to_owned(),
        };
        let graph = self.graph(Freshness::Offline, &self.lockfile()?)?;
        let mut inputs = Inputs::default();
        read.iter().flat_map(|read| [&read.recipe, &read.copied]).for_each(|more| inputs.extend(more));
        let mut add_own = || {
            inputs.add(&self.location.file, known)?;
            inputs.add(&self.config.lockfile_path(), known)?;
            let local = graph.features.iter().filter(|found| found.digest.is_none());
            local.into_iter().try_for_each(|found| inputs.add_tree(&found.folder, known))
        };
        add_own().map_err(ProjectError::from)?;
        if !inputs.has_text(&self.location.file, self.config.document.text()) {
            return Err(ProjectError::Moving(self.location.file.clone()).into());
        }
        Ok(Gathered { dockerfile: dockerfile.zip(read), base_name, graph, inputs })
    }

    fn graph(&self, freshness: Freshness, lockfile: &Lockfile) -> Result<Graph, Failure> {
        let store = Store::new(&self.folders.cache, freshness);
        Sources { location: &self.location, store: &store, lockfile }.resolve(&self.config)
    }

    fn lockfile(&self) -> Result<Lockfile, Failure> {
        let path = self.config.lockfile_path();
        match location::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Lockfile::default()),
            Ok(bytes) if bytes.trim_ascii().is_empty() => Ok(Lockfile::default()),
            bytes => Ok(Lockfile::parse(&Document::parse(path, &bytes.map_err(ProjectError::from)?)?)?),
        }
    }

    /// Downloads the Features that are missing, and checks or writes the lockfile.
    pub(crate) fn complete(&self, gathered: &mut Gathered, choices: &Choices) -> Result<(), Failure> {
        let (path, locked) = (self.config.lockfile_path(), self.lockfile()?);
        let refresh = choices.freshness == Freshness::Refresh;
        if let (Some(id), Freshness::Offline) = (gathered.graph.missing.first(), choices.freshness) {
            return Err(ProjectError::NotDownloaded(id.clone()).into());
        }
        if refresh || !gathered.graph.missing.is_empty() {
            let pins =
                if refresh && choices.locking == Locking::Write { &Lockfile::default() } else { &locked };
            gathered.graph = self.graph(choices.freshness, pins)?;
        }
        let used = gathered.graph.lockfile();
        match choices.locking {
            Locking::Frozen if !path.exists() => {
                Err(ProjectError::Frozen { path, why: "it does not exist".into() })?
            }
            Locking::Frozen if used != locked => {
                let ids = used.features.keys().chain(locked.features.keys());
                let id = ids.into_iter().find(|id| used.features.get(*id) != locked.features.get(*id));
                Err(ProjectError::Frozen {
                    path,
                    why: format!("it differs for {}", id.map_or("", String::as_str)),
                })?
            }
            Locking::Write if used != locked || !path.exists() => {
                let written = stored::replace(&path, used.render().as_bytes(), 0o666);
                Ok(written
                    .and_then(|()| gathered.inputs.add(&path, &Inputs::default()))
                    .map_err(ProjectError::from)?)
            }
            _ => Ok(()),
        }
    }

    fn build(
        &mut self,
        gathered: &Gathered,
        choices: &Choices,
        engine: &Engine,
        builder: &Builder<'_>,
    ) -> Result<(String, Vec<Concern>), Failure> {
        let Gathered { dockerfile, base_name, graph, inputs } = gathered;
        let key = json!([
            base_name,
            dockerfile.as_ref().map(|(dockerfile, _)| dockerfile.identity()),
            Vec::from_iter(choices.first.iter().map(Feature::digest)),
            Vec::from_iter(graph.features.iter().map(|found| &found.digest)),
            inputs.digest(&self.location.root),
            env!("CARGO_PKG_VERSION"),
        ]);
        let key = hash(key.to_string());
        // Only the engine knows whether a Dockerfile of the command line has changed.
        let is_known = !choices.rebuild && !matches!(choices.base, Some(Base::Dockerfile(_)));
        if let Some(last) =
            self.record.last.as_ref().filter(|last| is_known && last.key == key && last.is_current(engine))
        {
            return Ok((last.id.clone(), Vec::new()));
        }
        let staging =
            tempfile::Builder::new().prefix("cofferdam-project-").tempdir().map_err(ProjectError::from)?;
        let mut features = Vec::new();
        for (index, found) in graph.features.iter().enumerate() {
            // Read in place first, so that a fault is reported under the real path.
            features.push(self.feature(found, &found.folder)?);
            if found.digest.is_none() {
                let copy = staging.path().join(index.to_string());
                inputs.copy(&found.folder, &copy)?;
                features[index] = self.feature(found, &copy)?;
            }
        }
        let (base, names) = match dockerfile {
            Some((dockerfile, read)) => {
                (Base::Dockerfile(dockerfile.stage(read, staging.path())?), dockerfile.needs.images.clone())
            }
            None => (choices.base.clone().unwrap_or(Base::Image(base_name.clone())), vec![base_name.clone()]),
        };
        let recipe = self.recipe(base, choices, features);
        let built = builder.build(&recipe)?;
        // BuildKit keeps the images that it pulls to itself, so some have no ID.
        let parents =
            names.into_iter().filter_map(|name| image_ids(engine, [&name])?.pop().map(|id| (name, id)));
        let last = LastImage {
            id: built.image_id.clone(),
            key,
            parents: parents.collect(),
            config: self.config.document.text().to_owned(),
            base_name: base_name.clone(),
            base_entries: built.metadata[..built.metadata.len().saturating_sub(recipe.features.len())]
                .to_vec(),
            entry_count: built.metadata.len(),
        };
        self.record.last = Some(last.clone());
        self.record_file().update(|record| record.last = Some(last))?;
        // The order has settled the dependencies, and a sandbox acts on the run-time fields.
        let mut concerns = recipe.concerns().unwrap_or_default();
        concerns.retain(|concern| !matches!(concern, Concern::RunTimeFields { .. }));
        Ok((built.image_id, concerns))
    }

    fn recipe(&self, base: Base, choices: &Choices, features: Vec<Feature>) -> Recipe {
        let user = |user: &Option<String>| {
            user.as_ref().map(|user| self.variables.expand(user)).filter(|user| !user.is_empty())
        };
        Recipe {
            base,
            features: [choices.first.clone(), features].concat(),
            container_user: user(&self.config.metadata.container_user),
            remote_user: user(&self.config.metadata.remote_user),
            ..Recipe::default()
        }
    }

    fn feature(&self, found: &Found, folder: &Path) -> Result<Feature, Failure> {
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
    pub fn finish(&self, recipe: &mut Recipe) {
        if !self.is_configured {
            return;
        }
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
    fn is_current(&self, engine: &Engine) -> bool {
        let found = image_ids(engine, self.parents.iter().map(|(name, _)| name).chain([&self.id]));
        found.is_some_and(|found| self.parents.iter().zip(found).all(|((_, id), now)| *id == now))
    }
}

/// `None` unless the engine has them all.
fn image_ids<'a>(engine: &Engine, images: impl IntoIterator<Item = &'a String>) -> Option<Vec<String>> {
    let args = ["image", "inspect", "--format", "{{.Id}}", "--"]
        .into_iter()
        .chain(images.into_iter().map(String::as_str));
    Some(engine.call(args).ok()?.lines().map(str::to_owned).collect())
}
