//! Where a project's Features come from: its own folders, and the store of published ones.

use std::io;
use std::path::{Path, PathBuf};

use cofferdam_devcontainer::config::{Document, FeatureRef, Lockfile, Wanted};
use cofferdam_devcontainer::feature::{Graph, Located, METADATA_FILE, Metadata, Source};
use cofferdam_diagnostic::Failure;
use cofferdam_registry::Store;
use cofferdam_store::files::tidy;

use crate::ProjectError;
use crate::config::{self, Configuration};

pub(super) struct Finder<'a> {
    pub(super) configuration: &'a Configuration,
    pub(super) store: &'a Store,
    pub(super) pins: &'a Lockfile,
}

impl Finder<'_> {
    pub(super) fn resolve(&self) -> Result<Graph, Failure> {
        let config = &self.configuration.config;
        for wanted in &config.features {
            if let FeatureRef::Local(written) = &wanted.reference
                && let folder = self.folder(written)
                && !folder.is_dir()
            {
                let why = format!("the Feature's folder {} does not exist", folder.display());
                let located = config.document.error(&["features", &wanted.id], why);
                return Err(ProjectError::from(io::Error::other(located)).into());
            }
        }
        Graph::resolve(&config.features, &config.install_order, self)
    }
}

impl Source for Finder<'_> {
    fn folder(&self, written: &str) -> PathBuf {
        tidy(&self.configuration.location.config_folder().join(written))
    }

    fn find(&self, wanted: &Wanted) -> Result<Option<Located>, Failure> {
        if let FeatureRef::Local(path) = &wanted.reference {
            let folder = self.configuration.location.own(Path::new(path))?;
            return Ok(Some(Located {
                folder,
                digest: None,
            }));
        }
        let pin = self
            .pins
            .features
            .get(&wanted.id)
            .map(|locked| locked.integrity.as_str());
        match self.store.fetch(&wanted.reference, pin) {
            Ok(fetched) => Ok(Some(Located {
                folder: fetched.folder,
                digest: Some(fetched.digest),
            })),
            Err(error) if error.is_not_cached() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn metadata(&self, folder: &Path) -> Result<Metadata, Failure> {
        let path = folder.join(METADATA_FILE);
        let bytes = config::read(&path).map_err(ProjectError::from)?;
        Ok(Metadata::parse(Document::parse(path, &bytes)?)?)
    }
}
