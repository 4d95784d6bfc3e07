//! Pushes an image under a tag made from its ID, and proves that the registry has it.

use cofferdam_diagnostic::log;
use serde::Serialize;

use crate::images::Images;
use crate::{Event, ImageError, names};

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Pushed {
    /// `REPOSITORY@sha256:…`
    pub digest: String,
    pub tag: String,
    /// Whether the registry had the image already.
    pub skipped: bool,
}

pub(crate) fn push(
    images: Images<'_>,
    image_id: &str,
    repository: &str,
) -> Result<Pushed, ImageError> {
    let _timed = log::step("push the image");
    let failed = |reason: String| ImageError::PushFailed {
        repository: repository.to_owned(),
        reason,
    };
    let tag = format!("{repository}:{:.12}", names::digits(image_id));
    let skipped = registry_serves(images, &tag, image_id)?;
    if !skipped {
        (images.report)(Event::Pushing { image: tag.clone() });
        images.tag(image_id, &tag)?;
        images.push(&tag)?.map_err(failed)?;
        if !registry_serves(images, &tag, image_id)? {
            return Err(failed(
                "after the push, the registry does not serve this image".into(),
            ));
        }
    }
    // The builder also lists digests from other repositories, which it spells in its own way.
    let mut known = images
        .inspect([image_id])?
        .map(|[image]| image.digests)
        .unwrap_or_default();
    known.sort_by_key(|known| !known.starts_with(&format!("{repository}@")));
    for (_, digest) in known.iter().filter_map(|known| known.split_once('@')) {
        let digest = format!("{repository}@{digest}");
        if registry_serves(images, &digest, image_id)? {
            return Ok(Pushed {
                digest,
                tag,
                skipped,
            });
        }
    }
    Err(failed(
        "the registry serves this image under none of its digests".into(),
    ))
}

/// Pulling an image that the builder has fetches only its manifest.
fn registry_serves(
    images: Images<'_>,
    reference: &str,
    image_id: &str,
) -> Result<bool, ImageError> {
    Ok(images.pull(reference)?.is_ok()
        && images
            .inspect([reference])?
            .is_some_and(|[image]| image.id == image_id))
}
