//! Gets the base into the engine, under a name that `FROM` accepts.

use std::fs::File;

use cofferdam_runtime::EngineError;

use super::Builder;
use crate::feature::files::digest;
use crate::plan::Image;
use crate::progress::Log;
use crate::{Base, DockerfileBase, Event, ImageError, REPOSITORY};

/// With the digits of an ID, the tag by which `FROM` names that image.
pub(super) const ALIAS: &str = "base-";

impl Builder<'_> {
    /// The base's reference. A Dockerfile is built first; two contexts may share its name, which the lock keeps ours.
    pub(super) fn prepare_base(&self, base: &Base) -> Result<(String, Option<File>), ImageError> {
        let dockerfile = match base {
            Base::Image(reference) => return Ok((reference.clone(), None)),
            Base::Dockerfile(dockerfile) => dockerfile,
        };
        let name = dockerfile_name(dockerfile)?;
        let from = dockerfile.base_image.as_deref();
        let below = from.map(|from| self.find_base(from)).transpose()?;
        let from =
            from.zip(below.as_ref()).map(|(from, below)| self.name_for_from(from, below)).transpose()?;
        let lock = self.lock(&name)?;
        let args = self.settings.base_args(self.engine.kind(), dockerfile, from.as_deref(), &name);
        self.run_build(args, Log::default(), None)?;
        if let Some((from, below)) = from.zip(below)
            && self.inspect([&from])?.is_none_or(|[now]| now.id != below.id)
        {
            return Err(ImageError::BaseChanged(from));
        }
        Ok((format!("{REPOSITORY}:{name}"), Some(lock)))
    }

    /// Pulls it only if the engine lacks it and a registry may have it.
    pub(super) fn find_base(&self, reference: &str) -> Result<Image, ImageError> {
        let unknown = |reason| ImageError::UnknownBase { reference: reference.to_owned(), reason };
        let look = || match self.inspect([reference]) {
            Err(ImageError::Engine(EngineError::Failed { stderr, .. })) => Err(unknown(stderr)),
            found => Ok(found?.map(|[image]| image)),
        };
        let mut found = look()?;
        if found.is_none() && !reference.starts_with("localhost/") && !is_bare_id(reference) {
            (self.report)(Event::Pulling { image: reference.to_owned() });
            self.transfer("pull", reference)?.map_err(unknown)?;
            found = look()?;
        }
        found.ok_or_else(|| unknown(format!("{} does not have it", self.engine.kind())))
    }

    pub(super) fn name_for_from(&self, reference: &str, base: &Image) -> Result<String, ImageError> {
        let name = from_name(reference, base);
        if name != reference && !base.tags.contains(&name) {
            // The lock's file lets `prune` remove the alias, and with it perhaps the image.
            let is_ours = own_hashes(base).any(|hash| self.has_built(hash));
            let _lock = is_ours.then(|| self.lock(&alias(base))).transpose()?;
            self.tag(&base.id, &name)?;
        }
        Ok(name)
    }
}

/// BuildKit would look for a bare ID in a registry, so such a base goes by a tag. Any build of the same
/// inputs may move one of ours, hence the alias. On a user's named image, that would hinder its removal.
pub(super) fn from_name(reference: &str, base: &Image) -> String {
    if !base.id.trim_start_matches("sha256:").starts_with(reference.trim_start_matches("sha256:")) {
        return reference.to_owned();
    }
    let users = base.tags.first().filter(|_| own_hashes(base).next().is_none());
    users.cloned().unwrap_or_else(|| format!("{REPOSITORY}:{}", alias(base)))
}

fn own_hashes(image: &Image) -> impl Iterator<Item = &str> {
    image.tags.iter().filter_map(|tag| tag.strip_prefix(REPOSITORY)?.strip_prefix(':'))
}

fn alias(base: &Image) -> String {
    format!("{ALIAS}{}", base.id.trim_start_matches("sha256:"))
}

/// It leaves out the paths, so that all worktrees of a project share the image and what is built on it.
pub(super) fn dockerfile_name(base: &DockerfileBase) -> Result<String, ImageError> {
    if !base.file.is_file() {
        return Err(ImageError::invalid_input(&base.file, "there is no Dockerfile at this path"));
    }
    if !base.context.is_dir() {
        return Err(ImageError::invalid_input(&base.context, "the build context is not a folder"));
    }
    let text = std::fs::read(&base.file).map_err(|error| ImageError::invalid_input(&base.file, error))?;
    let choices = serde_json::json!([base.target, base.args, base.options]).to_string();
    Ok(format!("dockerfile-{}", &digest([text.as_slice(), choices.as_bytes()])[..32]))
}

fn is_bare_id(reference: &str) -> bool {
    let is_hex = reference.len() >= 12 && reference.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hex || reference.starts_with("sha256:")
}
