//! Finds and removes the images that this user's builds made.

use cofferdam_runtime::EngineError;

use super::Builder;
use super::base::ALIAS;
use crate::ImageError;
use crate::plan::{OWNER_LABEL, REPOSITORY};

impl Builder<'_> {
    /// The tags of those that no container uses and that are not among the `kept` IDs.
    pub fn unused_images(&self, kept: &[String]) -> Result<Vec<String>, ImageError> {
        let list = |filter: String| {
            self.call(&[
                "images",
                "--no-trunc",
                "--filter",
                &filter,
                "--format",
                "{{.ID}} {{.Repository}} {{.Tag}}",
            ])
        };
        let (built, aliased) =
            (list(format!("label={OWNER_LABEL}"))?, list(format!("reference={REPOSITORY}:{ALIAS}*"))?);
        let digits = |id: &str| id.trim_start_matches("sha256:").to_owned();
        let mut unused = Vec::new();
        for line in built.lines().chain(aliased.lines()) {
            // The label alone says little: images built on ours inherit it, and other users share the engine.
            let [id, REPOSITORY, hash] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
            let tag = format!("{REPOSITORY}:{hash}");
            if self.has_built(hash)
                && !unused.contains(&tag)
                && !kept.iter().any(|kept| digits(kept) == digits(id))
                && self
                    .call(&["ps", "--all", "--quiet", "--filter", &format!("ancestor={}", digits(id))])?
                    .is_empty()
            {
                unused.push(tag);
            }
        }
        Ok(unused)
    }

    /// Names that the user gave the image stay, and keep it.
    pub fn remove_image(&self, tag: &str) -> Result<(), ImageError> {
        match self.call(&["rmi", "--", tag]) {
            Err(ImageError::Engine(error)) if EngineError::is_not_found(&error) => Ok(()),
            removed => removed.map(drop),
        }
    }
}
