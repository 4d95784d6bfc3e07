//! Finds the image that the user asked to run as it is.

use std::time::Duration;

use super::Engine;
use crate::error::EngineError;
use crate::kind::Kind;

const PULL_DEADLINE: Duration = Duration::from_secs(3600);

impl Engine {
    /// The image's ID. It is pulled if the engine lacks it and a registry may have it.
    pub(super) fn find_or_pull(&self, reference: &str) -> Result<String, EngineError> {
        let unknown = |why: String| EngineError::UnknownImage {
            reference: reference.to_owned(),
            why,
        };
        let inspect = || match self.kind() {
            // It runs an image by name alone.
            Kind::Apple => self
                .call(["image", "inspect", "--", reference])
                .map(|_| reference.to_owned()),
            _ => self.call(["image", "inspect", "--format", "{{.Id}}", "--", reference]),
        };
        let id = match inspect() {
            Err(error) if error.is_not_found() && is_local(reference) => {
                return Err(unknown(format!("{} does not have it", self.kind())));
            }
            Err(error) if error.is_not_found() => self
                .call_within(["image", "pull", "--", reference], PULL_DEADLINE)
                .and_then(|_| inspect()),
            found => found,
        };
        match id {
            Err(EngineError::Failed { stderr, .. }) => Err(unknown(stderr)),
            id => Ok(id?.trim().to_owned()),
        }
    }
}

fn is_local(reference: &str) -> bool {
    let digits = reference.strip_prefix("sha256:").unwrap_or(reference);
    reference.starts_with("localhost/")
        || (digits.len() >= 12 && digits.bytes().all(|b| b.is_ascii_hexdigit()))
}
