//! Features packed for publishing.

use std::path::{Path, PathBuf};

use cofferdam_devcontainer::config::Document;
pub(crate) use cofferdam_devcontainer::feature::METADATA_FILE;
use cofferdam_devcontainer::feature::Metadata;
use cofferdam_diagnostic::Failure;
use semver::Version;
use serde_json::{Value, json};

use crate::error::Fault;
use crate::{RegistryError, archive};

pub(crate) const COLLECTION_FILE: &str = "devcontainer-collection.json";

#[derive(Debug)]
pub struct Collection {
    pub(crate) packages: Vec<Package>,
}

#[derive(Debug)]
pub(crate) struct Package {
    id: String,
    legacy_ids: Vec<String>,
    pub(crate) version: Version,
    pub(crate) metadata: Value,
    pub(crate) archive: Vec<u8>,
}

impl Collection {
    /// Packs one Feature's folder, or a folder of those.
    pub fn pack(folder: &Path) -> Result<Self, Failure> {
        let mut folders = vec![folder.to_owned()];
        if !folder.join(METADATA_FILE).exists() {
            let entries = fs_err::read_dir(folder)
                .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
            folders = entries.map_err(|error| Fault::from(error).about(folder.display()))?;
            folders.retain(|folder| folder.join(METADATA_FILE).exists());
            folders.sort();
        }
        let packages = folders
            .iter()
            .map(|folder| Package::pack(folder))
            .collect::<Result<Vec<_>, _>>()?;
        let mut ids: Vec<&str> = packages.iter().flat_map(Package::ids).collect();
        ids.sort_unstable();
        let why = match ids.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => format!("two Features have the id `{}`", pair[0]),
            None if ids.is_empty() => {
                format!("neither it nor a folder in it has a {METADATA_FILE}")
            }
            None => return Ok(Self { packages }),
        };
        Err(Fault::Invalid(why).about(folder.display()).into())
    }

    /// Writes each archive and the index, and returns their paths.
    pub fn write(&self, folder: &Path) -> Result<Vec<PathBuf>, RegistryError> {
        let index = self.index();
        let archives = self
            .packages
            .iter()
            .map(|package| (package.file_name(), &package.archive[..]));
        let write = |(name, bytes): (String, &[u8])| {
            let path = folder.join(name);
            let written = fs_err::create_dir_all(folder).and_then(|()| fs_err::write(&path, bytes));
            written
                .map(|()| path)
                .map_err(|error| Fault::from(error).about(folder.display()))
        };
        archives
            .chain([(COLLECTION_FILE.to_owned(), index.as_bytes())])
            .map(write)
            .collect()
    }

    pub(crate) fn index(&self) -> String {
        let features: Vec<_> = self
            .packages
            .iter()
            .map(|package| &package.metadata)
            .collect();
        format!(
            "{:#}\n",
            json!({ "sourceInformation": { "source": "cofferdam" }, "features": features })
        )
    }
}

impl Package {
    fn pack(folder: &Path) -> Result<Self, Failure> {
        let fail = |fault: Fault| Failure::from(fault.about(folder.display()));
        let path = folder.join(METADATA_FILE);
        let document = Document::parse(
            path.clone(),
            &fs_err::read(path).map_err(|error| fail(error.into()))?,
        )?;
        let Metadata {
            id,
            version,
            legacy_ids,
            document,
            ..
        } = Metadata::parse(document)?;
        let mut metadata = document.value().clone();
        if !metadata["name"].is_string() {
            return Err(document.error(&["name"], "`name` must be a string").into());
        }
        let version = version
            .and_then(|text| text.parse::<Version>().ok())
            .filter(|it| it.build.is_empty());
        let version = version
            .ok_or_else(|| document.error(&["version"], "expected a version such as 1.0.0"))?;
        if !folder.join("install.sh").is_file() {
            return Err(fail(Fault::Invalid("it has no install.sh".into())));
        }
        if metadata.get("legacyIds").is_some() {
            metadata["currentId"] = id.clone().into();
        }
        let package = Self {
            id,
            legacy_ids,
            version,
            metadata,
            archive: archive::pack(folder).map_err(fail)?,
        };
        let is_name = |id: &str| {
            !id.is_empty()
                && id
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        if let Some(id) = package.ids().find(|id| !is_name(id)) {
            return Err(document
                .error(
                    &["id"],
                    format!("`{id}` is not made of letters, digits, `-` and `_`"),
                )
                .into());
        }
        Ok(package)
    }

    /// Its id, and the ones that it had before.
    pub(crate) fn ids(&self) -> impl Iterator<Item = &str> {
        [&self.id]
            .into_iter()
            .chain(&self.legacy_ids)
            .map(String::as_str)
    }

    pub(crate) fn file_name(&self) -> String {
        format!("devcontainer-feature-{}.tgz", self.id)
    }
}
