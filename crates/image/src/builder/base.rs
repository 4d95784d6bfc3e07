//! Gets the base into the engine, under a name that `FROM` accepts.

use std::fs::File;

use cofferdam_engine::EngineError;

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
        let from = from.map(|from| self.name_for_from(from, &self.find_base(from)?)).transpose()?;
        let lock = self.lock(&name)?;
        let args = self.settings.base_args(self.engine.kind(), dockerfile, from.as_deref(), &name);
        self.run_build(args, Log::default(), None)?;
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
            // The lock's file lets `prune` remove the alias, which would delete an image that had no name.
            let _lock = (!base.tags.is_empty()).then(|| self.lock(&alias(base))).transpose()?;
            self.tag(&base.id, &name)?;
        }
        Ok(name)
    }
}

/// BuildKit would look for a bare ID in a registry, and the base's own tags may move, so it goes by an alias.
pub(super) fn from_name(reference: &str, base: &Image) -> String {
    if !base.id.trim_start_matches("sha256:").starts_with(reference.trim_start_matches("sha256:")) {
        return reference.to_owned();
    }
    format!("{REPOSITORY}:{}", alias(base))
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
