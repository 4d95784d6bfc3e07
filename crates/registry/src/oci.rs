//! Features as OCI artifacts.

mod file_body;
mod remote;
mod repository;

use std::time::Instant;

use cofferdam_devcontainer::config::Oci;
use cofferdam_diagnostic::log;
use semver::Version;
use serde_json::{Value, json};

pub use self::remote::Remote;
use self::repository::{MANIFEST_TYPE, Repository, Right};
use crate::credentials::{self, Login};
use crate::error::Fault;
use crate::package::{COLLECTION_FILE, Package};
use crate::transfer::{self, is_local, with_retries};
use crate::{Collection, RegistryError, digest};

const CONFIG: &[u8] = b"{}";
const CONFIG_TYPE: &str = "application/vnd.devcontainers";
const LAYER_TYPE: &str = "application/vnd.devcontainers.layer.v1+tar";
const COLLECTION_TYPE: &str = "application/vnd.devcontainers.collection.layer.v1+json";

/// One repository that a Feature went to. No tags means that its version was there already.
#[derive(Debug, serde::Serialize, schemars::JsonSchema)]
pub struct Published {
    pub repository: String,
    pub version: String,
    pub tags: Vec<String>,
}

/// The manifest's digest and the Feature's archive. `pin` overrides the tag.
pub(crate) fn pull(
    oci: &Oci,
    pin: Option<&str>,
    deadline: Option<Instant>,
) -> Result<(String, Vec<u8>), Fault> {
    let _timed = log::step("pulling a Feature");
    let version = pin.or(oci.tag.as_deref()).unwrap_or("latest");
    let pull_as = |login: Option<&Login>| {
        with_retries(deadline, async || {
            let repository = Repository::new(&oci.registry, &oci.repository, login, Right::Pull)?;
            pull_once(repository, version).await
        })
    };
    with_login_if_needed(&oci.registry, pull_as)
}

/// What is public needs no login, so a stale one or a broken helper must not stand in its way.
fn with_login_if_needed<T>(
    registry: &str,
    pull_as: impl Fn(Option<&Login>) -> Result<T, Fault>,
) -> Result<T, Fault> {
    match pull_as(None) {
        Err(refusal @ (Fault::Denied | Fault::NotFound)) => match credentials::find(registry) {
            Ok(None) => Err(refusal),
            Ok(login) => pull_as(login.as_ref()),
            Err(_) if matches!(refusal, Fault::NotFound) => Err(refusal),
            Err(broken) => Err(broken),
        },
        outcome => outcome,
    }
}

/// A registry on this machine mostly needs none.
fn login_to_push(registry: &str) -> Result<Option<Login>, Fault> {
    credentials::find(registry).or_else(|fault| match fault {
        Fault::Credentials(_) if is_local(registry) => Ok(None),
        fault => Err(fault),
    })
}

async fn pull_once(
    mut repository: Repository<'_>,
    version: &str,
) -> Result<(String, Vec<u8>), Fault> {
    let bytes = repository.manifest(version).await?;
    if version.starts_with("sha256:") {
        transfer::check_digest(&bytes, version)?;
    }
    let manifest: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let layer = &manifest["layers"][0];
    let (name, size) = (layer["digest"].as_str().zip(layer["size"].as_u64()))
        .filter(|_| manifest["config"]["mediaType"] == CONFIG_TYPE)
        .ok_or_else(|| Fault::Invalid("this is not a Dev Container Feature".into()))?;
    transfer::check_size(size)?;
    // By digest alone, so that the manifest cannot send us to URLs of its own.
    Ok((digest(&bytes), repository.blob(name).await?))
}

/// Pushes each Feature to `namespace`, which starts with its registry, and then the collection's
/// index.
pub fn publish(collection: &Collection, namespace: &str) -> Result<Vec<Published>, RegistryError> {
    let _timed = log::step("publishing Features");
    let place = |id: &str| {
        let oci = format!("{namespace}/{id}").parse::<Oci>().ok();
        let oci = oci.filter(|oci| oci.tag.is_none() && oci.digest.is_none());
        oci.ok_or_else(|| Fault::Invalid("expected REGISTRY/NAMESPACE".into()).about(namespace))
    };
    let Oci {
        registry,
        repository,
        ..
    } = place("index")?;
    let login = login_to_push(&registry).map_err(|fault| fault.about(namespace))?;
    let mut published = Vec::new();
    for package in &collection.packages {
        for id in package.ids() {
            let oci = place(id)?;
            let tags = with_retries(None, async || {
                push_feature(&oci, login.as_ref(), package).await
            });
            let tags = tags.map_err(|fault| fault.about(oci.resource()))?;
            published.push(Published {
                repository: oci.resource(),
                version: package.version.to_string(),
                tags,
            });
        }
    }
    let index = collection.index();
    let layer = Layer {
        package_type: "devcontainer_collection",
        media_type: COLLECTION_TYPE,
        title: COLLECTION_FILE,
        bytes: index.as_bytes(),
    };
    let repository = repository.strip_suffix("/index").unwrap_or(&repository);
    with_retries(None, async || {
        let mut to = Repository::new(&registry, repository, login.as_ref(), Right::Push)?;
        let manifest = layer.manifest(&registry, json!({}));
        push(&mut to, &layer, &manifest, &["latest".into()]).await
    })
    .map_err(|fault| fault.about(namespace))?;
    Ok(published)
}

async fn push_feature(
    oci: &Oci,
    login: Option<&Login>,
    package: &Package,
) -> Result<Vec<String>, Fault> {
    let mut repository = Repository::new(&oci.registry, &oci.repository, login, Right::Push)?;
    let existing = Vec::from_iter(repository.tags().await?);
    let tags = tags_for(&package.version, &existing);
    if !tags.is_empty() {
        let layer = Layer {
            package_type: "devcontainer_feature",
            media_type: LAYER_TYPE,
            title: &package.file_name(),
            bytes: &package.archive,
        };
        let annotations = json!({ "dev.containers.metadata": package.metadata.to_string() });
        let manifest = layer.manifest(&oci.registry, annotations);
        push(&mut repository, &layer, &manifest, &tags).await?;
    }
    Ok(tags)
}

/// The moving tags that this version now leads, then its own: last, so that a failed push is taken
/// up again.
fn tags_for(version: &Version, existing: &[String]) -> Vec<String> {
    let existing: Vec<Version> = existing.iter().filter_map(|tag| tag.parse().ok()).collect();
    if existing.contains(version) {
        return Vec::new();
    }
    let newer: Vec<_> = existing
        .iter()
        .filter(|other| *other > version && other.pre.is_empty())
        .collect();
    let Version { major, minor, .. } = *version;
    let moving = [
        (
            major.to_string(),
            newer.iter().any(|other| other.major == major),
        ),
        (
            format!("{major}.{minor}"),
            newer
                .iter()
                .any(|other| (other.major, other.minor) == (major, minor)),
        ),
        ("latest".to_owned(), !newer.is_empty()),
    ];
    let led = moving
        .into_iter()
        .filter(|(_, taken)| !taken && version.pre.is_empty());
    led.map(|(tag, _)| tag)
        .chain([version.to_string()])
        .collect()
}

struct Layer<'a> {
    /// What GitHub is to present it as.
    package_type: &'a str,
    media_type: &'a str,
    title: &'a str,
    bytes: &'a [u8],
}

impl Layer<'_> {
    fn manifest(&self, registry: &str, mut annotations: Value) -> String {
        if registry == "ghcr.io" {
            annotations["com.github.package.type"] = self.package_type.into();
        }
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": { "mediaType": CONFIG_TYPE, "digest": digest(CONFIG), "size": CONFIG.len() },
            "layers": [{
                "mediaType": self.media_type,
                "digest": digest(self.bytes),
                "size": self.bytes.len(),
                "annotations": { "org.opencontainers.image.title": self.title },
            }],
            "annotations": annotations,
        });
        manifest.to_string()
    }
}

async fn push(
    repository: &mut Repository<'_>,
    layer: &Layer<'_>,
    manifest: &str,
    tags: &[String],
) -> Result<(), Fault> {
    for blob in [CONFIG, layer.bytes] {
        repository.put_blob(blob).await?;
    }
    for tag in tags {
        repository.put_manifest(tag, manifest.as_bytes()).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_moves_only_to_the_highest_version_in_its_range() {
        let existing = ["latest", "1", "1.2.0", "2.0.0"].map(str::to_owned);
        let tags = |version: &str| tags_for(&version.parse().unwrap(), &existing).join(" ");
        assert_eq!(tags("2.1.0"), "2 2.1 latest 2.1.0");
        assert_eq!(tags("1.3.0"), "1 1.3 1.3.0");
        assert_eq!(tags("1.1.5"), "1.1 1.1.5");
        assert_eq!(tags("3.0.0-rc.1"), "3.0.0-rc.1");
        assert_eq!(tags("1.2.0"), "");
    }
}
