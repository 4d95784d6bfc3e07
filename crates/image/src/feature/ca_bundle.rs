//! A company's certificate authorities, as a Feature that goes before all others.

use std::io::Read;
use std::path::Path;

use cofferdam_devcontainer::feature::Options;
use serde_json::json;

use super::files::Files;
use super::{Feature, INSTALL_FILE, METADATA_FILE};
use crate::ImageError;

const BYTE_LIMIT: u64 = 4 << 20;

impl Feature {
    pub fn ca_bundle(file: &Path) -> Result<Self, ImageError> {
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(file).and_then(|file| file.take(BYTE_LIMIT + 1).read_to_end(&mut bytes));
        if read.map_err(|error| ImageError::invalid_input(file, error))? as u64 > BYTE_LIMIT {
            return Err(ImageError::invalid_input(file, "it is over the limit of 4 MiB"));
        }
        let certificates = certificates(&String::from_utf8_lossy(&bytes))
            .map_err(|reason| ImageError::invalid_input(file, reason))?;
        // Node and pip bring roots of their own.
        let env = json!({
            "NODE_EXTRA_CA_CERTS": "/usr/local/share/ca-certificates/cofferdam-extra.crt",
            "REQUESTS_CA_BUNDLE": "/etc/ssl/certs/ca-certificates.crt",
        });
        let mut files = Files::default();
        files.insert(METADATA_FILE, json!({ "id": "ca-bundle", "containerEnv": env }).to_string());
        files.insert(INSTALL_FILE, include_str!("ca_bundle.sh"));
        files.insert("extra.crt", certificates);
        Self::new(file, files, Options::new())
    }
}

/// Only the certificates of a PEM file: a key beside them must not reach the image.
fn certificates(pem: &str) -> Result<String, &'static str> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let block = |rest: &str| {
        let body = rest.split_once(END).map(|(body, _)| body).filter(|body| !body.contains('-'));
        let lines: Vec<_> = body.ok_or("a certificate in it is cut short")?.split_whitespace().collect();
        Ok(format!("{BEGIN}\n{}\n{END}\n", lines.join("\n")))
    };
    match pem.split(BEGIN).skip(1).map(block).collect::<Result<String, _>>() {
        Ok(blocks) if blocks.is_empty() => {
            Err("it holds no PEM certificate; convert a DER file with `openssl x509 -inform der`")
        }
        blocks => blocks,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_certificates_are_taken() {
        let clean = "-----BEGIN CERTIFICATE-----\nAAAA\nBBBB\n-----END CERTIFICATE-----\n";
        let key = "-----BEGIN PRIVATE KEY-----\nCCCC\n-----END PRIVATE KEY-----\n";
        let saved = format!("\u{feff}{clean}{key}# next\n{clean}").replace('\n', "\r\n");
        assert_eq!(certificates(&saved).unwrap(), clean.repeat(2));
        assert!(certificates(key).is_err());
        assert!(certificates(&clean.replace("BBBB\n", key)).is_err());
    }
}
