//! Builds a recipe, unless its image exists.

use std::cell::OnceCell;
use std::io;
use std::path::PathBuf;

use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_runtime::Builder;
use cofferdam_runtime::builder::{Image, Source};
use cofferdam_store::{Folders, Lock};
use serde::Serialize;
use serde_json::Value;
use tempfile::TempDir;

use crate::choice::{Choice, Mirror};
use crate::downloads::Downloads;
use crate::feature::files::digest;
use crate::images::Images;
use crate::plan::{Plan, metadata_entries};
use crate::records::Records;
use crate::{
    Base, Budget, DockerfileBase, Event, ImageError, Pushed, Recipe, Settings, names, push,
};

/// Turns recipes into images, within one time budget. From its first question to the builder until
/// it is dropped, none of this user's images is pruned.
pub struct Composer<'a> {
    images: Images<'a>,
    settings: &'a Settings,
    records: Records,
    cache: PathBuf,
    mirror: Mirror,
    against_pruning: OnceCell<Lock>,
}

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Built {
    pub image_id: String,
    pub tag: String,
    /// Whether the image was there already.
    pub cached: bool,
    pub base_id: String,
    /// Of all inputs. For an image that is just its base, the start of its ID.
    #[serde(skip)]
    pub hash: String,
    /// The base's `USER`, which may be empty.
    #[serde(skip)]
    pub base_user: String,
    /// Its variables, each as `NAME=VALUE`.
    #[serde(skip)]
    pub env: Vec<String>,
    /// The entries of its `devcontainer.metadata` label: the base's, the Features', then the
    /// recipe's.
    #[serde(skip)]
    pub metadata: Vec<Value>,
}

impl<'a> Composer<'a> {
    pub fn new(
        builder: &'a dyn Builder,
        folders: &Folders,
        settings: &'a Settings,
        report: &'a dyn Fn(Event),
    ) -> Self {
        let images = Images {
            builder,
            budget: settings.budget,
            report,
        };
        Self {
            images,
            settings,
            records: Records::new(folders),
            cache: folders.cache.clone(),
            mirror: Mirror::from_env(),
            against_pruning: OnceCell::new(),
        }
    }

    pub fn build(&self, recipe: &Recipe) -> Result<Built, ImageError> {
        let _timed = log::step("find or build the image");
        // Planning on a blank base finds bad input before the builder is asked anything.
        let draft = self.plan(recipe, &Image::default())?;
        self.hold_off_pruning()?;
        let named = match &recipe.base {
            Base::Image(reference) => Some(reference),
            Base::Dockerfile(dockerfile) => dockerfile.base_image.as_ref(),
        };
        if let Some(reference) = named.filter(|_| self.settings.no_cache) {
            self.images.refresh(reference)?;
        }
        // Two contexts may share a Dockerfile's name, which the lock keeps ours.
        let (reference, _base_lock) = match &recipe.base {
            Base::Image(reference) => (reference.clone(), None),
            Base::Dockerfile(dockerfile) => {
                let (tag, lock) = self.build_dockerfile(dockerfile)?;
                (tag, Some(lock))
            }
        };
        if recipe.adds_nothing() {
            let base = self.images.find_base(&reference)?;
            return Ok(built(base.clone(), reference, &base, true));
        }

        let key = self.mirror.key(&reference, recipe, &draft.hash);
        let (base, last) = self.find_base_and_last(&reference, &self.note(&key))?;
        if let Some(last) = last.filter(|_| !self.settings.no_cache)
            && let Some(tag) = self
                .last_tag(recipe, &key, &base)?
                .filter(|tag| last.tags.contains(tag))
        {
            return Ok(built(last, tag, &base, true));
        }
        let silent = self.mirror.ask(recipe, &base.env);
        let Choice { recipe, summary } = self.mirror.choose(recipe, &base.env, &silent);
        let plan = self.plan(&recipe, &base)?;
        let tag = plan.tag();
        let _lock = self.claim(&plan.hash)?;
        let existing = if self.settings.no_cache {
            None
        } else {
            self.images.inspect([&tag])?
        };
        let cached = existing.is_some();
        let image = match existing {
            Some([image]) => image,
            None => {
                if let Some(summary) = summary {
                    self.announce(Event::Toolchains { summary });
                }
                self.build_plan(&recipe, &plan, &reference, &base)?
            }
        };
        self.records.remember_silent(&key, &silent);
        self.records.remember(&self.note(&key), &tag);
        Ok(built(image, tag, &base, cached))
    }

    /// The recipe's image, if it has been built and each of the `names` still has its ID. It takes
    /// one call.
    pub fn existing(
        &self,
        recipe: &Recipe,
        names: &[(String, String)],
    ) -> Result<Option<Built>, ImageError> {
        let Base::Image(reference) = &recipe.base else {
            return Ok(None);
        };
        let draft = self.plan(recipe, &Image::default())?;
        let key = self.mirror.key(reference, recipe, &draft.hash);
        let Some(tag) = self.records.recall(&self.note(&key)) else {
            return Ok(None);
        };
        self.hold_off_pruning()?;
        let asked = [reference, &tag]
            .into_iter()
            .chain(names.iter().map(|(name, _)| name));
        let found = self
            .images
            .inspect_all(&Vec::from_iter(asked.map(String::as_str)))?;
        let Some([base, image, named @ ..]) = found.as_deref() else {
            return Ok(None);
        };
        let is_current = named.iter().zip(names).all(|(now, (_, id))| now.id == *id)
            && self.last_tag(recipe, &key, base)?.as_ref() == Some(&tag);
        Ok(is_current.then(|| built(image.clone(), tag, base, true)))
    }

    /// `None` if the builder has no such image, or does not say.
    pub fn image_id(&self, reference: &str) -> Option<String> {
        self.hold_off_pruning().or_log("hold off pruning")?;
        self.images
            .inspect([reference])
            .or_log("inspect an image")?
            .map(|[image]| image.id)
    }

    /// Images to run as they are, in order. Each is pulled if need be.
    pub fn find(&self, references: &[&str]) -> Result<Vec<Image>, ImageError> {
        self.hold_off_pruning()?;
        match self.images.inspect_all(references) {
            Ok(Some(all)) => Ok(all),
            _ => references
                .iter()
                .map(|it| self.images.find_base(it))
                .collect(),
        }
    }

    /// Gives the image a further name.
    pub fn tag(&self, image_id: &str, tag: &str) -> Result<(), ImageError> {
        self.images.tag(image_id, tag)
    }

    pub fn push(&self, image_id: &str, repository: &str) -> Result<Pushed, ImageError> {
        push::push(self.images, image_id, repository)
    }

    /// A new folder that the builder can read.
    pub fn scratch(&self, prefix: &str) -> io::Result<TempDir> {
        TempDir::with_prefix_in(prefix, self.images.builder.scratch_folder()?)
    }

    pub fn budget(&self) -> Budget {
        self.settings.budget
    }

    /// Shows a step that the caller takes on the build's behalf.
    pub fn announce(&self, event: Event) {
        (self.images.report)(event);
    }

    /// The recipe's tag if the vendors' sites answer as they did for its last build. None is asked.
    fn last_tag(
        &self,
        recipe: &Recipe,
        key: &str,
        base: &Image,
    ) -> Result<Option<String>, ImageError> {
        let Some(silent) = self.records.recall_silent(key) else {
            return Ok(None);
        };
        Ok(Some(
            self.plan(&self.mirror.choose(recipe, &base.env, &silent).recipe, base)?
                .tag(),
        ))
    }

    /// The tag depends on the base's ID. Guessing that it is the noted one lets one call ask for
    /// both.
    fn find_base_and_last(
        &self,
        reference: &str,
        note: &str,
    ) -> Result<(Image, Option<Image>), ImageError> {
        if let Some(tag) = self.records.recall(note) {
            match self.images.inspect([reference, &tag]) {
                Ok(Some([base, last])) => return Ok((base, Some(last))),
                Ok(None) => {}
                Err(error @ ImageError::Timeout { .. }) => return Err(error),
                Err(error) => tracing::debug!("cannot inspect the last image: {error}"),
            }
        }
        Ok((self.images.find_base(reference)?, None))
    }

    /// Returns its tag, and the lock on that.
    fn build_dockerfile(&self, dockerfile: &DockerfileBase) -> Result<(String, Lock), ImageError> {
        let name = names::of_dockerfile(dockerfile)?;
        let mut below = None;
        if let Some(reference) = &dockerfile.base_image {
            let image = self.images.find_base(reference)?;
            below = Some((self.name_base(reference, &image)?, image.id));
        }
        let lock = self.claim(&name)?;
        self.settings.check_secrets()?;
        let (source, tag) = (dockerfile.source(&name), names::tag(&name));
        let from = below.as_ref().map(|(from, _)| from.as_str());
        self.images.build(
            &self.settings.build(source, from, &dockerfile.context, &tag),
            &[],
        )?;
        if let Some((from, id)) = below
            && self
                .images
                .inspect([&from])?
                .is_none_or(|[now]| now.id != id)
        {
            return Err(ImageError::BaseChanged(from));
        }
        Ok((tag, lock))
    }

    fn build_plan(
        &self,
        recipe: &Recipe,
        plan: &Plan<'_>,
        reference: &str,
        base: &Image,
    ) -> Result<Image, ImageError> {
        let from = self.name_base(reference, base)?;
        self.settings.check_secrets()?;
        let context = self.scratch("cofferdam-build-")?;
        plan.context.write(context.path(), 0o755)?;
        let Images { budget, report, .. } = self.images;
        let downloads = Downloads {
            cache: &self.cache,
            context: context.path(),
            budget,
            report,
        };
        let mut archives = Vec::new();
        for feature in &recipe.features {
            archives.push(downloads.stage(feature, &base.architecture));
        }
        let (mut steps, tag) = (plan.steps(), plan.tag());
        for (install, archives) in steps.installs.iter_mut().zip(&archives) {
            install.archives = archives;
        }
        let build = self
            .settings
            .build(Source::Steps(&steps), Some(&from), context.path(), &tag);
        self.images.build(&build, &recipe.features)?;
        match self.images.inspect([&from, &tag])? {
            Some([now, image]) if now.id == base.id => Ok(image),
            None if self.images.inspect([&tag])?.is_none() => Err(ImageError::NotLoaded(tag)),
            _ => {
                // Its tag would promise a base that it may not have.
                self.images.builder.remove(&tag)?;
                Err(ImageError::BaseChanged(from))
            }
        }
    }

    /// The name by which a build refers to its base, which is given that name if need be.
    fn name_base(&self, reference: &str, base: &Image) -> Result<String, ImageError> {
        let tag = names::of_base(reference, base);
        if tag != reference && !base.tags.contains(&tag) {
            // The claim lets `prune` remove the alias, and with it perhaps the image.
            let mut known = base.tags.iter().filter_map(|tag| names::name(tag));
            if let Some(alias) = names::name(&tag)
                && known.any(|name| self.records.owns(name))
            {
                self.claim(alias)?;
            }
            self.images.tag(&base.id, &tag)?;
        }
        Ok(tag)
    }

    fn plan<'r>(&'r self, recipe: &'r Recipe, base: &Image) -> Result<Plan<'r>, ImageError> {
        Plan::new(recipe, base, &self.settings.secrets)
    }

    /// The name of the note that holds a recipe's last tag.
    fn note(&self, key: &str) -> String {
        digest([self.images.builder.name(), key])
    }

    fn claim(&self, name: &str) -> Result<Lock, ImageError> {
        self.records
            .claim(name, self.budget(), &|| self.announce(Event::Waiting))
    }

    fn hold_off_pruning(&self) -> Result<(), ImageError> {
        if self.against_pruning.get().is_none() {
            let lock = self.records.lock_against_pruning(self.budget())?;
            self.against_pruning.get_or_init(|| lock);
        }
        Ok(())
    }
}

fn built(image: Image, tag: String, base: &Image, cached: bool) -> Built {
    let own = tag.rsplit(':').next().filter(|_| image.id != base.id);
    Built {
        hash: own
            .unwrap_or(names::digits(&image.id))
            .chars()
            .take(32)
            .collect(),
        metadata: metadata_entries(&image),
        image_id: image.id,
        env: image.env,
        tag,
        cached,
        base_id: base.id.clone(),
        base_user: base.user.clone(),
    }
}
