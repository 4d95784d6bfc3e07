//! The tags and labels of the images that we build.

use cofferdam_runtime::builder::{Image, OWN_IMAGES as REPOSITORY};

use crate::feature::files::digest;
use crate::{DockerfileBase, ImageError};

/// On every image that we build, with its name as the value. Images built on top inherit it.
pub(crate) const OWNER_LABEL: &str = "dev.cofferdam.image";
pub(crate) const METADATA_LABEL: &str = "devcontainer.metadata";
/// With the digits of an ID, the name by which a build refers to that image as its base.
pub(crate) const ALIAS: &str = "base-";

pub(crate) fn tag(name: &str) -> String {
    format!("{REPOSITORY}:{name}")
}

/// The reverse of [`tag`].
pub(crate) fn name(tag: &str) -> Option<&str> {
    tag.strip_prefix(REPOSITORY)?.strip_prefix(':')
}

pub(crate) fn digits(id: &str) -> &str {
    id.trim_start_matches("sha256:")
}

/// Whether no registry can have it.
pub(crate) fn is_local(reference: &str) -> bool {
    let is_hex = reference.len() >= 12 && reference.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hex || reference.starts_with("sha256:") || reference.starts_with("localhost/")
}

/// A builder may look for a bare ID in a registry, so such a base goes by a tag. Any build of the
/// same inputs may move one of ours, hence the alias. On a user's named image, that would hinder
/// its removal.
pub(crate) fn of_base(reference: &str, base: &Image) -> String {
    if !digits(&base.id).starts_with(digits(reference)) {
        return reference.to_owned();
    }
    match base.tags.first() {
        Some(users) if base.tags.iter().all(|tag| name(tag).is_none()) => users.clone(),
        _ => tag(&format!("{ALIAS}{}", digits(&base.id))),
    }
}

/// It leaves out the paths, so that all worktrees of a project share the image and what is built on
/// it.
pub(crate) fn of_dockerfile(base: &DockerfileBase) -> Result<String, ImageError> {
    if !base.file.is_file() {
        return Err(ImageError::invalid_input(
            &base.file,
            "there is no Dockerfile at this path",
        ));
    }
    if !base.context.is_dir() {
        return Err(ImageError::invalid_input(
            &base.context,
            "the build context is not a folder",
        ));
    }
    let text =
        std::fs::read(&base.file).map_err(|error| ImageError::invalid_input(&base.file, error))?;
    let choices = serde_json::json!([base.target, base.args, base.options]).to_string();
    Ok(format!(
        "dockerfile-{}",
        &digest([text.as_slice(), choices.as_bytes()])[..32]
    ))
}
