//! How a build runs, whatever it builds.

use std::path::Path;

use cofferdam_runtime::builder::{Build, Secret, Source};

use crate::names::OWNER_LABEL;
use crate::{Budget, DockerfileBase, ImageError};

/// Of these, only the secrets' ids are part of an image's tag.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Settings {
    #[serde(skip)]
    pub budget: Budget,
    #[serde(skip)]
    pub no_cache: bool,
    pub cache_from: Vec<String>,
    pub secrets: Vec<Secret>,
    /// Whether the steps get this process's proxy variables.
    pub proxy: bool,
    /// The builder's network that the steps run in.
    pub network: Option<String>,
}

impl Settings {
    pub(crate) fn build<'a>(
        &'a self,
        source: Source<'a>,
        base: Option<&'a str>,
        context: &'a Path,
        tag: &'a str,
    ) -> Build<'a> {
        Build {
            source,
            base,
            context,
            tag,
            no_cache: self.no_cache,
            cache_from: &self.cache_from,
            secrets: &self.secrets,
            proxy: self.proxy,
            network: self.network.as_deref(),
        }
    }

    /// A builder would mount a missing secret as an empty file.
    pub(crate) fn check_secrets(&self) -> Result<(), ImageError> {
        for Secret { id, file } in &self.secrets {
            let fault = match file {
                Some(file) => fs_err::metadata(file).err().map(|error| error.to_string()),
                None => std::env::var_os(id)
                    .is_none_or(|value| value.is_empty())
                    .then(|| format!("${id} is not set")),
            };
            if let Some(reason) = fault {
                return Err(ImageError::MissingSecret {
                    id: id.clone(),
                    reason,
                });
            }
        }
        Ok(())
    }
}

impl DockerfileBase {
    pub(crate) fn source<'a>(&'a self, name: &'a str) -> Source<'a> {
        Source::Dockerfile {
            file: &self.file,
            target: self.target.as_deref(),
            args: &self.args,
            options: &self.options,
            label: (OWNER_LABEL, name),
        }
    }
}
