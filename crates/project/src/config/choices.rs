//! What the user says about a project's image.

use std::path::PathBuf;

use cofferdam_git::Hiding;
use cofferdam_image::{Base, Feature};
use cofferdam_registry::Freshness;

#[derive(Debug, Clone, Default)]
pub struct Choices {
    /// In place of the project's image or Dockerfile.
    pub base: Option<Base>,
    /// The Features that lead the command line's, and are installed before the project's.
    pub first: Vec<Feature>,
    pub freshness: Freshness,
    pub locking: Locking,
    pub rebuild: bool,
    /// Whether a Feature that a build cannot wholly honour is refused.
    pub strict: bool,
    /// Whether changes that await agreement end the build, where a run would go on without them.
    pub needs_approval: bool,
    /// Whether the user has asked for the build itself, which grants it.
    pub is_explicit: bool,
    /// Whether its steps get no network, and so need no grant.
    pub is_offline: bool,
    /// Whether its images are to run as pods.
    pub is_for_cluster: bool,
    /// What no build may read.
    pub hide: Hiding,
    /// The folders of the command line's Features.
    pub folders: Vec<PathBuf>,
    pub compose: ComposeChoices,
    /// The start of the names of the sandbox's own volumes.
    pub volumes: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ComposeChoices {
    /// Absolute. They come after the configuration's own.
    pub files: Vec<PathBuf>,
    pub profiles: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Locking {
    /// Obey the lockfile, if there is one.
    #[default]
    Read,
    /// Fail unless it pins every Feature, and no other.
    Frozen,
    Write,
}

impl Choices {
    pub(crate) fn base_name(&self) -> Option<String> {
        self.base.as_ref().map(|base| match base {
            Base::Image(name) => name.clone(),
            Base::Dockerfile(dockerfile) => dockerfile.file.display().to_string(),
        })
    }
}
