//! Loads what `docker save` and `podman save` write, and OCI archives.

mod members;

use std::io::Read;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use cofferdam_store::files;
use serde::Deserialize;

use self::members::Members;
use crate::error::check_digest;
use crate::images::Record;
use crate::index::Loaded;
use crate::install::Supply;
use crate::manifest::{Config, Document};
use crate::reference::{self, Name};
use crate::stream::Counted;
use crate::{Depot, DepotError, Progress, Result, Stored};

/// One image of `manifest.json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

impl Depot {
    /// The image gets `name`, unless that is empty, an ID or a digest, and none of the names that
    /// the archive claims. Among several images, `name` chooses.
    pub fn import(
        &self,
        archive: &mut dyn Read,
        name: &str,
        progress: Progress<'_>,
    ) -> Result<Stored> {
        let is_nameless = name.is_empty() || reference::id_digits(name).is_some();
        let parsed = (!is_nameless).then(|| Name::parse(name)).transpose()?;
        let (key, _hold) = (parsed.map(|name| name.key()), self.hold()?);
        let image = if name.is_empty() { "the archive" } else { name };
        let (id, record) = self.read_archive(archive, image, key.as_deref(), progress)?;
        self.enter(&id, record, |index| {
            // Nothing in an archive proves a registry's digest.
            if let Some(key) = key.filter(|key| !key.contains('@')) {
                index.name_loosely(key, &id);
            }
        })
    }

    pub(crate) fn load(
        &self,
        reference: &str,
        path: &Path,
        progress: Progress<'_>,
    ) -> Result<Stored> {
        let (_hold, name) = (self.hold()?, path.to_string_lossy().into_owned());
        let _lock = self.lock(&cofferdam_store::digest(&name, 32), None)?;
        if let Some(loaded) = self.find(reference)? {
            return Ok(loaded);
        }
        let file = files::optional(fs_err::File::open(path));
        let file = file.map_err(|error| DepotError::invalid(reference, error))?;
        let mut file = file.ok_or_else(|| DepotError::NotFound(reference.to_owned()))?;
        let stamp = reference::stamp(&file.metadata()?);
        let (id, record) = self.read_archive(&mut file, reference, None, progress)?;
        self.enter(&id, record, |index| {
            index.archives.insert(
                name,
                Loaded {
                    stamp,
                    id: id.clone(),
                },
            );
        })
    }

    /// Progress counts the archive's bytes, and then on through those of the layers to unpack.
    fn read_archive(
        &self,
        archive: &mut dyn Read,
        image: &str,
        key: Option<&str>,
        progress: Progress<'_>,
    ) -> Result<(String, Record)> {
        let mut read = 0;
        let counted = Counted(archive, |count| {
            read += count;
            progress(read, 0);
        });
        let members = Members::read(image, counted, self.scratch_file()?)?;
        let (config, layers) = if members.has("manifest.json") {
            docker_layout(&members, image, key)?
        } else if members.has("index.json") {
            oci_layout(&members, image, key)?
        } else {
            return Err(DepotError::invalid(
                image,
                "it has no manifest.json and no index.json",
            ));
        };
        let parts = layers
            .iter()
            .map(|path| members.part(path))
            .collect::<Result<Vec<_>>>()?;
        let supply = Supply {
            image,
            sizes: parts.iter().map(|part| part.size).collect(),
            deadline: None,
            open: &|at, done| {
                Ok(Box::new(Counted(parts[at].clone(), |count| {
                    done.fetch_add(count, Relaxed);
                })))
            },
        };
        let id = config.id.clone();
        let record = self.install(config, &supply, &|done, all| {
            progress(read + done, read + all)
        })?;
        Ok((id, record))
    }
}

/// The configuration, and the paths of the layers.
type Layout = (Config, Vec<String>);

fn docker_layout(members: &Members<'_>, image: &str, key: Option<&str>) -> Result<Layout> {
    let mut saved: Vec<Saved> = serde_json::from_slice(&members.document("manifest.json")?)
        .map_err(|error| DepotError::invalid(image, format!("its manifest.json: {error}")))?;
    if saved.len() > 1 {
        saved.retain(|it| it.repo_tags.iter().flatten().any(|tag| is_named(tag, key)));
    }
    let Saved { config, layers, .. } = saved.pop().ok_or_else(|| no_single_image(image))?;
    let layers = layers.unwrap_or_default();
    let parsed = Config::parse(image, &members.document(&config)?, layers.len())?;
    let file_name = config
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .trim_end_matches(".json");
    if let Some(digits) = reference::id_digits(file_name).filter(|digits| digits.len() == 64) {
        check_digest(image, &format!("sha256:{digits}"), parsed.id.clone())?;
    }
    Ok((parsed, layers))
}

fn oci_layout(members: &Members<'_>, image: &str, key: Option<&str>) -> Result<Layout> {
    let path = |digest: &str| format!("blobs/{}", digest.replace(':', "/"));
    let mut index = Document::parse(image, &members.document("index.json")?)?;
    if let Some(offers) = &mut index.manifests
        && offers
            .iter()
            .any(|offer| name_in(&offer.annotations) != name_in(&offers[0].annotations))
    {
        offers.retain(|offer| name_in(&offer.annotations).is_some_and(|name| is_named(name, key)));
        if offers.is_empty() {
            return Err(no_single_image(image));
        }
    }
    let manifest = index.resolve(image, |digest| members.document(&path(digest)))?;
    let bytes = members.document(&path(&manifest.config.digest))?;
    let config = Config::parse(image, &bytes, manifest.layers.len())?;
    check_digest(image, &manifest.config.digest, config.id.clone())?;
    Ok((
        config,
        manifest
            .layers
            .iter()
            .map(|layer| path(&layer.digest))
            .collect(),
    ))
}

fn name_in(annotations: &serde_json::Value) -> Option<&str> {
    let keys = [
        "io.containerd.image.name",
        "org.opencontainers.image.ref.name",
    ];
    keys.iter().find_map(|key| annotations[key].as_str())
}

fn is_named(claim: &str, key: Option<&str>) -> bool {
    Name::parse(claim).is_ok_and(|name| Some(&*name.key()) == key)
}

fn no_single_image(image: &str) -> DepotError {
    DepotError::invalid(
        image,
        "the archive must hold one image, or one of this name",
    )
}
