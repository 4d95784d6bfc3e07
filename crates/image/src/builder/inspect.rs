//! Asks the engine about images.

use cofferdam_runtime::{Engine, EngineError};
use serde_json::Value;

use super::Builder;
use crate::ImageError;
use crate::plan::{Image, METADATA_LABEL};

impl Builder<'_> {
    /// All of the images in one call, or nothing if the engine lacks any of them.
    pub(super) fn inspect<const N: usize>(
        &self,
        references: [&str; N],
    ) -> Result<Option<[Image; N]>, ImageError> {
        Ok(self.inspect_all(&references)?.and_then(|images| images.try_into().ok()))
    }

    pub(super) fn inspect_all(&self, references: &[&str]) -> Result<Option<Vec<Image>>, ImageError> {
        let answer = match self.call(&[&["image", "inspect", "--"], references].concat()) {
            Err(ImageError::Engine(error)) if error.is_not_found() => return Ok(None),
            answer => answer?,
        };
        let garbled = || EngineError::Failed {
            kind: self.engine.kind(),
            verb: "image inspect".into(),
            stderr: "its answer is not a list of images".into(),
        };
        Ok(Some(parse(&answer).filter(|images| images.len() == references.len()).ok_or_else(garbled)?))
    }
}

/// The image, if the engine answers and has it.
pub(super) fn quietly(engine: &Engine, reference: &str) -> Option<Image> {
    parse(&engine.call(["image", "inspect", "--", reference]).ok()?)?.pop()
}

fn parse(answer: &str) -> Option<Vec<Image>> {
    let strings = |list: &Value| serde_json::from_value(list.clone()).unwrap_or_default();
    let image = |found: &Value| {
        Some(Image {
            // Podman leaves the algorithm out.
            id: format!("sha256:{}", found["Id"].as_str()?.trim_start_matches("sha256:")),
            tags: strings(&found["RepoTags"]),
            digests: strings(&found["RepoDigests"]),
            user: found["Config"]["User"].as_str().unwrap_or_default().to_owned(),
            env: strings(&found["Config"]["Env"]),
            metadata: label_entries(found["Config"]["Labels"][METADATA_LABEL].as_str().unwrap_or_default()),
        })
    };
    serde_json::from_str::<Vec<Value>>(answer).ok()?.iter().map(image).collect()
}

/// Older tools wrote a lone entry without its list. Like the reference CLI, we take a label that is not JSON for none.
fn label_entries(label: &str) -> Vec<Value> {
    match serde_json::from_str(label) {
        Ok(Value::Array(entries)) => entries,
        Ok(entry @ Value::Object(_)) => vec![entry],
        _ => Vec::new(),
    }
}
