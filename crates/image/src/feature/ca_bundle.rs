//! A company's certificate authorities, as a Feature that goes before all others.

use std::io::Read;
use std::path::Path;

use cofferdam_devcontainer::feature::Options;
use pem::{EncodeConfig, LineEnding};
use serde_json::json;

use super::files::Files;
use super::{Feature, INSTALL_FILE, METADATA_FILE};
use crate::ImageError;

const BYTE_LIMIT: u64 = 4 << 20;

impl Feature {
    pub fn ca_bundle(file: &Path) -> Result<Self, ImageError> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(file)
            .and_then(|file| file.take(BYTE_LIMIT + 1).read_to_end(&mut bytes));
        if read.map_err(|error| ImageError::invalid_input(file, error))? as u64 > BYTE_LIMIT {
            return Err(ImageError::invalid_input(
                file,
                "it is over the limit of 4 MiB",
            ));
        }
        let certificates = certificates(&String::from_utf8_lossy(&bytes))
            .map_err(|reason| ImageError::invalid_input(file, reason))?;
        // Node and pip bring roots of their own.
        let env = json!({
            "NODE_EXTRA_CA_CERTS": "/usr/local/share/ca-certificates/cofferdam-extra.crt",
            "REQUESTS_CA_BUNDLE": "/etc/ssl/certs/ca-certificates.crt",
        });
        let mut files = Files::default();
        files.insert(
            METADATA_FILE,
            json!({ "id": "ca-bundle", "containerEnv": env }).to_string(),
        );
        files.insert(INSTALL_FILE, include_str!("ca_bundle.sh"));
        files.insert("extra.crt", certificates);
        Self::new(file, files, Options::new())
    }
}

/// Only the certificates of a PEM file: a key beside them must not reach the image.
fn certificates(text: &str) -> Result<String, String> {
    let mut blocks =
        pem::parse_many(text).map_err(|error| format!("it is not valid PEM: {error}"))?;
    blocks.retain(|block| block.tag() == "CERTIFICATE");
    // The parser passes over a last block that has no end.
    if blocks.len() < text.matches("-----BEGIN CERTIFICATE-----").count() {
        return Err("a certificate in it is cut short".into());
    }
    if blocks.is_empty() {
        return Err(
            "it holds no PEM certificate; convert a DER file with `openssl x509 -inform der`"
                .into(),
        );
    }
    // The parser takes what stands before an empty line for headers, which no certificate has.
    if blocks
        .iter()
        .any(|block| block.headers().iter().next().is_some())
    {
        return Err("a certificate in it has other text inside".into());
    }
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    Ok(blocks
        .iter()
        .map(|block| pem::encode_config(block, config))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_certificates_are_taken() {
        let clean = "-----BEGIN CERTIFICATE-----\nAAAABBBB\n-----END CERTIFICATE-----\n";
        let key = "-----BEGIN PRIVATE KEY-----\nCCCC\n-----END PRIVATE KEY-----\n";
        let saved = format!("\u{feff}{clean}{key}# next\n{clean}").replace('\n', "\r\n");
        assert_eq!(certificates(&saved).unwrap(), clean.repeat(2));
        assert!(certificates(key).is_err());
        assert!(certificates(&clean.replace("BBBB\n", key)).is_err());
        assert!(certificates(&format!("{clean}{}", &clean[..34])).is_err());
    }
}
