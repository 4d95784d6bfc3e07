//! Uploads an image to its registry.

use std::io::{self, BufReader, BufWriter, Write};
use std::time::Instant;

use cofferdam_diagnostic::log;
use cofferdam_registry::{Fault, Remote};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::reference::Name;
use crate::stream::{self, BUFFER, Hashed};
use crate::{Depot, DepotError, Result};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG_TYPE: &str = "application/vnd.oci.image.config.v1+json";
const LAYER_TYPE: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

impl Depot {
    /// Returns the manifest's digest. Every layer is packed anew, so the image has another ID
    /// wherever else it is pulled.
    pub fn push(&self, name: &str, deadline: Option<Instant>) -> Result<String> {
        let _timed = log::step("pushing an image");
        let (to, _hold) = (Name::parse_tag(name)?, self.hold()?);
        let image = self
            .find(name)?
            .ok_or_else(|| DepotError::NotFound(name.to_owned()))?;
        let failed = |fault| match fault {
            Fault::NotFound => DepotError::from_registry(name, Fault::Denied),
            fault => DepotError::from_registry(name, fault),
        };
        let remote = Remote::for_push(&to.registry, &to.repository, deadline).map_err(failed)?;
        let upload = |media_type: &str, blob: Hashed<std::fs::File>| {
            let (size, (file, digest)) = (blob.size, blob.finish());
            remote.upload(&digest, &file).map_err(failed)?;
            Result::<_>::Ok(json!({ "mediaType": media_type, "digest": digest, "size": size }))
        };
        let (mut layers, mut diff_ids) = (Vec::new(), Vec::new());
        for key in &image.layers {
            let blob = BufWriter::with_capacity(BUFFER, Hashed::new(self.scratch_file()?));
            let (blob, diff_id) = self.pack(&self.layer_folder(key), deadline, |pipe| {
                let mut tar = Hashed::new(GzEncoder::new(blob, Compression::default()));
                io::copy(&mut BufReader::with_capacity(BUFFER, pipe), &mut tar)?;
                let (gzip, diff_id) = tar.finish();
                Ok((
                    gzip.finish()?
                        .into_inner()
                        .map_err(io::IntoInnerError::into_error)?,
                    diff_id,
                ))
            })?;
            layers.push(upload(LAYER_TYPE, blob)?);
            diff_ids.push(diff_id);
        }
        let mut config = Hashed::new(self.scratch_file()?);
        config.write_all(with_layers(image.config, &diff_ids).to_string().as_bytes())?;
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": upload(CONFIG_TYPE, config)?,
            "layers": layers,
        });
        let manifest = manifest.to_string().into_bytes();
        remote
            .put_manifest(to.version(), &manifest)
            .map_err(failed)?;
        let digest = stream::digest(&manifest);
        self.change_index(|index| Ok(index.digests.insert(to.at(&digest), image.id)))?;
        Ok(digest)
    }
}

/// Engines refuse a history that does not match the layers.
fn with_layers(config: Value, diff_ids: &[String]) -> Value {
    let steps = config["history"].as_array().into_iter().flatten();
    let matches = steps.filter(|step| step["empty_layer"] != true).count() == diff_ids.len();
    let mut members = config.as_object().cloned().unwrap_or_default();
    members.retain(|key, _| matches || key != "history");
    members.insert(
        "rootfs".into(),
        json!({ "type": "layers", "diff_ids": diff_ids }),
    );
    members.into()
}
