//! Pushes an image under a tag made from its ID, and proves that the registry has it.
//!
//! Every question goes through the engine, so its logins, mirrors and trust settings apply.

use serde::Serialize;

use super::Builder;
use crate::{Event, ImageError};

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Pushed {
    /// `REPOSITORY@sha256:…`
    pub digest: String,
    pub tag: String,
    /// Whether the registry had the image already.
    pub skipped: bool,
}

impl Builder<'_> {
    pub fn push(&self, image_id: &str, repository: &str) -> Result<Pushed, ImageError> {
        let failed = |reason: String| ImageError::PushFailed { repository: repository.to_owned(), reason };
        let short: String = image_id.trim_start_matches("sha256:").chars().take(12).collect();
        let tag = format!("{repository}:{short}");
        let skipped = self.registry_serves(&tag, image_id)?;
        if !skipped {
            (self.report)(Event::Pushing { image: tag.clone() });
            self.tag(image_id, &tag)?;
            self.transfer("push", &tag)?.map_err(failed)?;
            if !self.registry_serves(&tag, image_id)? {
                return Err(failed("after the push, the registry does not serve this image".into()));
            }
        }
        // The engine also lists digests from other repositories, which it spells in its own way.
        let mut known = self.inspect([image_id])?.map(|[image]| image.digests).unwrap_or_default();
        known.sort_by_key(|known| !known.starts_with(&format!("{repository}@")));
        for (_, digest) in known.iter().filter_map(|known| known.split_once('@')) {
            let digest = format!("{repository}@{digest}");
            if self.registry_serves(&digest, image_id)? {
                return Ok(Pushed { digest, tag, skipped });
            }
        }
        Err(failed("the registry serves this image under none of its digests".into()))
    }

    /// Pulling an image that the engine has fetches only its manifest.
    fn registry_serves(&self, reference: &str, image_id: &str) -> Result<bool, ImageError> {
        Ok(self.transfer("pull", reference)?.is_ok()
            && self.inspect([reference])?.is_some_and(|[image]| image.id == image_id))
    }
}
