//! What an image is made of.

use std::path::PathBuf;

use serde_json::Value;

use crate::{Feature, Hint};

pub const DEFAULT_BASE: &str = "docker.io/library/debian:trixie-slim";

#[derive(Debug, Clone, Default)]
pub struct Recipe {
    pub base: Base,
    /// In install order.
    pub features: Vec<Feature>,
    /// For the built-in toolchains among them.
    pub hints: Vec<Hint>,
    /// `_CONTAINER_USER`. Without one: the base's `containerUser`, then its `USER`, then root.
    pub container_user: Option<String>,
    /// `_REMOTE_USER`. Without one: the base's `remoteUser`, then `_CONTAINER_USER`.
    pub remote_user: Option<String>,
    /// Variables set after the last Feature, with no expansion.
    pub env: Vec<(String, String)>,
    /// Entries of the `devcontainer.metadata` label, after the base's and the Features'.
    pub label_entries: Vec<Value>,
    /// The image's final `USER`. Without one it keeps the base's.
    pub user: Option<String>,
    pub workdir: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Base {
    /// A name, or a bare image ID.
    Image(String),
    Dockerfile(DockerfileBase),
}

/// Built on its own, by the builder, which alone knows what its context and cache hold.
#[derive(Debug, Clone, Default)]
pub struct DockerfileBase {
    pub file: PathBuf,
    pub context: PathBuf,
    pub target: Option<String>,
    pub args: Vec<(String, String)>,
    /// A name or bare ID for its build argument `BASE_IMAGE`.
    pub base_image: Option<String>,
    /// Further arguments of the builder's command, passed unchecked.
    pub options: Vec<String>,
}

impl Default for Base {
    fn default() -> Self {
        Self::Image(DEFAULT_BASE.into())
    }
}

impl Recipe {
    /// Whether the image is just its base.
    pub(crate) fn adds_nothing(&self) -> bool {
        self.features.is_empty()
            && self.env.is_empty()
            && self.label_entries.is_empty()
            && self.user.is_none()
            && self.workdir.is_none()
    }
}
