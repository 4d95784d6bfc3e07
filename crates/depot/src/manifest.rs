//! Indexes, manifests and configurations, which anyone may have written.

use serde::Deserialize;
use serde_json::Value;

use crate::error::check_digest;
use crate::reference::is_digest;
use crate::{DepotError, Result, stream};

/// Of a manifest or a configuration.
pub(crate) const MAX_DOCUMENT: u64 = 8 << 20;
/// Docker takes no more either.
const MAX_LAYERS: usize = 128;
const MAX_INDEXES: usize = 4;

#[derive(Deserialize)]
pub(crate) struct Descriptor {
    pub(crate) digest: String,
    pub(crate) size: u64,
    platform: Option<Platform>,
    #[serde(default)]
    pub(crate) annotations: Value,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
    #[serde(default)]
    variant: String,
}

#[derive(Deserialize)]
pub(crate) struct Document {
    pub(crate) manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

pub(crate) struct Manifest {
    pub(crate) config: Descriptor,
    pub(crate) layers: Vec<Descriptor>,
}

impl Document {
    pub(crate) fn parse(image: &str, bytes: &[u8]) -> Result<Self> {
        let invalid = |why: String| DepotError::invalid(image, why);
        let this: Self = serde_json::from_slice(bytes)
            .map_err(|error| invalid(format!("its manifest: {error}")))?;
        let mut parts = this.config.iter().chain(this.layers.iter().flatten());
        if !parts.all(|part| is_digest(&part.digest) && part.size <= cofferdam_layer::MAX_BYTES) {
            return Err(invalid(
                "a part of it is too large, or is not named by SHA-256".into(),
            ));
        }
        Ok(this)
    }

    /// Follows indexes down to this machine's manifest. `fetch` takes a well-formed digest.
    pub(crate) fn resolve(
        mut self,
        image: &str,
        fetch: impl Fn(&str) -> Result<Vec<u8>>,
    ) -> Result<Manifest> {
        for _ in 0..=MAX_INDEXES {
            let digest = match (self.manifests, self.config) {
                (None, Some(config)) => {
                    return Ok(Manifest {
                        config,
                        layers: self.layers.unwrap_or_default(),
                    });
                }
                (Some(offers), None) => choose(image, &offers)?,
                _ => {
                    return Err(DepotError::invalid(
                        image,
                        "its manifest is neither an image's nor an index",
                    ));
                }
            };
            let bytes = fetch(&digest)?;
            check_digest(image, &digest, stream::digest(&bytes))?;
            self = Self::parse(image, &bytes)?;
        }
        Err(DepotError::invalid(
            image,
            "its indexes are nested too deep",
        ))
    }
}

fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        "powerpc64" => "ppc64le",
        "loongarch64" => "loong64",
        same => same,
    }
}

/// The plain variant comes first, since not every processor runs the others.
fn choose(image: &str, offers: &[Descriptor]) -> Result<String> {
    let rank = |offer: &Descriptor| match &offer.platform {
        _ if !is_digest(&offer.digest) => None,
        None => Some(2),
        Some(it) if it.os != "linux" || it.architecture != architecture() => None,
        Some(it) => Some(u8::from(!matches!(&*it.variant, "" | "v1" | "v8"))),
    };
    let ranked = offers
        .iter()
        .filter_map(|offer| Some((rank(offer)?, offer)));
    if let Some((_, best)) = ranked.min_by_key(|(rank, _)| *rank) {
        return Ok(best.digest.clone());
    }
    let platforms = offers.iter().filter_map(|offer| offer.platform.as_ref());
    let named = platforms.filter(|it| it.os != "unknown").take(16);
    let named = Vec::from_iter(named.map(|it| format!("{:.20}/{:.20}", it.os, it.architecture)));
    Err(other_platform(image, named.join(", ")))
}

fn other_platform(image: &str, offered: String) -> DepotError {
    DepotError::Platform {
        image: image.to_owned(),
        wanted: format!("linux/{}", architecture()),
        offered,
    }
}

pub(crate) struct Config {
    pub(crate) id: String,
    pub(crate) value: Value,
    pub(crate) diff_ids: Vec<String>,
}

impl Config {
    /// `layers` is how many its manifest has.
    pub(crate) fn parse(image: &str, bytes: &[u8], layers: usize) -> Result<Self> {
        let invalid = |why: &str| DepotError::invalid(image, why);
        let value: Value = serde_json::from_slice(bytes).unwrap_or_default();
        if value["rootfs"]["type"] != "layers" {
            return Err(invalid("its configuration is not a container image's"));
        }
        if let Some(os) = value["os"]
            .as_str()
            .filter(|os| !matches!(*os, "linux" | ""))
        {
            return Err(other_platform(image, format!("{os:.20}")));
        }
        if let Some(other) = value["architecture"]
            .as_str()
            .filter(|it| !it.is_empty() && *it != architecture())
        {
            return Err(other_platform(image, format!("linux/{other:.20}")));
        }
        if layers > MAX_LAYERS {
            return Err(invalid(&format!("it has over {MAX_LAYERS} layers")));
        }
        let listed = value["rootfs"]["diff_ids"].as_array().into_iter().flatten();
        let listed = listed.map(|id| id.as_str().filter(|id| is_digest(id)).map(str::to_owned));
        let diff_ids = listed
            .collect::<Option<Vec<_>>>()
            .filter(|ids| ids.len() == layers);
        let diff_ids =
            diff_ids.ok_or_else(|| invalid("its configuration does not list its layers"))?;
        Ok(Self {
            id: stream::digest(bytes),
            value,
            diff_ids,
        })
    }
}
