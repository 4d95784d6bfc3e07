//! Features as OCI artifacts.

mod pull;

use std::time::Instant;

use cofferdam_devcontainer::config::Oci;
use cofferdam_diagnostic::log::{self, OrLog};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{DigestError, OciDistributionError, OciErrorCode};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use reqwest::header::HeaderValue;
use semver::Version;
use serde_json::{Value, json};

use self::pull::Repository;
use crate::error::Fault;
use crate::package::{COLLECTION_FILE, Package};
use crate::transfer::{self, is_local, with_retries};
use crate::{Collection, RegistryError, credentials, digest};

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
    let reference = Reference::with_tag(
        oci.registry.clone(),
        oci.repository.clone(),
        "latest".into(),
    );
    let pull_as = |auth: &RegistryAuth| {
        with_retries(deadline, async || {
            pull_once(Repository::new(&reference, auth)?, version).await
        })
    };
    // A public Feature needs no login, so a stale one or a broken helper must not stand in its way.
    match pull_as(&RegistryAuth::Anonymous) {
        Err(refusal @ (Fault::Denied | Fault::NotFound)) => {
            match credentials::find(&oci.registry) {
                Ok(RegistryAuth::Anonymous) => Err(refusal),
                Ok(auth) => pull_as(&auth),
                Err(_) if matches!(refusal, Fault::NotFound) => Err(refusal),
                Err(broken) => Err(broken),
            }
        }
        outcome => outcome,
    }
}

async fn pull_once(
    mut repository: Repository<'_>,
    version: &str,
) -> Result<(String, Vec<u8>), Fault> {
    let bytes = repository.manifest(version).await?;
    if version.starts_with("sha256:") {
        transfer::check_digest(&bytes, version)?;
    }
    let manifest = serde_json::from_slice::<OciImageManifest>(&bytes).or_log("read the manifest");
    let feature = manifest.filter(|manifest| manifest.config.media_type == CONFIG_TYPE);
    let layer = feature.and_then(|manifest| manifest.layers.into_iter().next());
    let layer =
        layer.ok_or_else(|| Fault::Invalid("this is not a Dev Container Feature".into()))?;
    transfer::check_size(layer.size.unsigned_abs())?;
    // By digest alone, so that the manifest cannot send us to URLs of its own.
    Ok((digest(&bytes), repository.blob(&layer.digest).await?))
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
    let auth = credentials::find(&registry).or_else(|fault| match fault {
        Fault::Credentials(_) if is_local(&registry) => Ok(RegistryAuth::Anonymous),
        fault => Err(fault.about(namespace)),
    })?;
    let mut published = Vec::new();
    for package in &collection.packages {
        for id in package.ids() {
            let oci = place(id)?;
            let tags = with_retries(None, async || push_feature(&oci, &auth, package).await);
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
        media_type: COLLECTION_TYPE,
        title: COLLECTION_FILE,
        bytes: index.as_bytes(),
    };
    let repository = repository.strip_suffix("/index").unwrap_or(&repository);
    with_retries(None, async || {
        push(
            &registry,
            repository,
            &auth,
            &layer,
            json!({}),
            &["latest".into()],
        )
        .await
    })
    .map_err(|fault| fault.about(namespace))?;
    Ok(published)
}

async fn push_feature(
    oci: &Oci,
    auth: &RegistryAuth,
    package: &Package,
) -> Result<Vec<String>, Fault> {
    let reference = Reference::with_tag(
        oci.registry.clone(),
        oci.repository.clone(),
        "latest".into(),
    );
    let (client, mut existing) = (client(&oci.registry)?, Vec::<String>::new());
    loop {
        let page = client
            .list_tags(&reference, auth, None, existing.last().map(String::as_str))
            .await;
        match page.map_err(Fault::from) {
            Ok(page) if page.tags.iter().any(|tag| !existing.contains(tag)) => {
                existing.extend(page.tags)
            }
            Ok(_) | Err(Fault::NotFound) => break,
            Err(fault) => return Err(fault),
        }
    }
    let tags = tags_for(&package.version, &existing);
    if !tags.is_empty() {
        let layer = Layer {
            media_type: LAYER_TYPE,
            title: &package.file_name(),
            bytes: &package.archive,
        };
        let annotations = json!({ "dev.containers.metadata": package.metadata.to_string() });
        push(
            &oci.registry,
            &oci.repository,
            auth,
            &layer,
            annotations,
            &tags,
        )
        .await?;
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
    media_type: &'a str,
    title: &'a str,
    bytes: &'a [u8],
}

async fn push(
    registry: &str,
    repository: &str,
    auth: &RegistryAuth,
    layer: &Layer<'_>,
    annotations: Value,
    tags: &[String],
) -> Result<(), Fault> {
    const CONFIG: &[u8] = b"{}";
    let tagged =
        |tag: &str| Reference::with_tag(registry.to_owned(), repository.to_owned(), tag.to_owned());
    let client = client(registry)?;
    client
        .auth(&tagged("latest"), auth, RegistryOperation::Push)
        .await?;
    for blob in [CONFIG, layer.bytes] {
        client
            .push_blob(&tagged("latest"), blob.to_vec(), &digest(blob))
            .await?;
    }
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": OCI_IMAGE_MEDIA_TYPE,
        "config": { "mediaType": CONFIG_TYPE, "digest": digest(CONFIG), "size": CONFIG.len() },
        "layers": [{
            "mediaType": layer.media_type,
            "digest": digest(layer.bytes),
            "size": layer.bytes.len(),
            "annotations": { "org.opencontainers.image.title": layer.title },
        }],
        "annotations": annotations,
    });
    for tag in tags {
        let content_type = HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
        client
            .push_manifest_raw(
                &tagged(tag),
                manifest.to_string().into_bytes(),
                content_type,
            )
            .await?;
    }
    Ok(())
}

fn client(registry: &str) -> Result<Client, Fault> {
    Ok(Client::try_from(ClientConfig {
        protocol: if is_local(registry) {
            ClientProtocol::Http
        } else {
            ClientProtocol::Https
        },
        use_monolithic_push: true,
        connect_timeout: Some(transfer::CONNECT_TIMEOUT),
        read_timeout: Some(transfer::STALL_TIMEOUT),
        user_agent: transfer::USER_AGENT,
        ..ClientConfig::default()
    })?)
}

impl From<OciDistributionError> for Fault {
    fn from(error: OciDistributionError) -> Self {
        use OciDistributionError as Error;
        use OciErrorCode as Code;
        match error {
            Error::AuthenticationFailure(_) | Error::UnauthorizedError { .. } => Self::Denied,
            Error::ImageManifestNotFoundError(_) => Self::NotFound,
            Error::DigestError(DigestError::VerificationError { expected, actual }) => {
                Self::Digest { expected, actual }
            }
            Error::RequestError(error) => error
                .status()
                .map_or_else(|| error.into(), |status| Self::from_status(status.as_u16())),
            Error::ServerError { code, .. } => Self::from_status(code),
            Error::RegistryError { envelope, .. } => {
                match envelope.errors.first().map(|error| &error.code) {
                    Some(Code::Denied | Code::Unauthorized) => Self::Denied,
                    Some(Code::ManifestUnknown | Code::NameUnknown | Code::NotFound) => {
                        Self::NotFound
                    }
                    Some(Code::Toomanyrequests) => Self::from_status(429),
                    _ => Self::Invalid(envelope.to_string()),
                }
            }
            other => Self::Invalid(other.to_string()),
        }
    }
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
