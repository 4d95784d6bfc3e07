//! The ClientHello at the start of a tunnel.

use std::sync::Arc;

use rustls::crypto::ring;
use rustls::{ClientConfig, ClientConnection, RootCertStore, version};

pub(crate) fn check(bytes: &[u8]) {
    crate::block_on(cofferdam_broker::fuzz::hello(bytes));
}

#[expect(deprecated, reason = "ring is the provider that the broker has")]
pub(crate) fn samples() -> Vec<Vec<u8>> {
    let hello = |(name, version): (&'static str, _)| {
        let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_protocol_versions(&[version])
            .unwrap()
            .with_root_certificates(RootCertStore::empty())
            .with_no_client_auth();
        let client = ClientConnection::new(Arc::new(config), name.try_into().unwrap());
        let mut bytes = Vec::new();
        client.unwrap().write_tls(&mut bytes).unwrap();
        bytes
    };
    Vec::from([("a.test", &version::TLS13), ("b.test", &version::TLS12)].map(hello))
}
