//! The certificate that the broker shows for the hosts that get a secret.

use std::io;
use std::sync::Arc;

use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::Acceptor;
use time::{Duration, OffsetDateTime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use crate::BrokerError;
use crate::dial::Duplex;

/// Each can carry many requests, which the channel's limit on streams does not see.
/// Further clients get HTTP/1.1.
const HTTP2_CONNECTIONS: usize = 16;
const HTTP2: &[u8] = b"h2";

pub(crate) struct Identity {
    /// The authority's certificate, as PEM. Its key signed one certificate, and is gone.
    pub(crate) authority: String,
    http1: Arc<ServerConfig>,
    http2: Arc<ServerConfig>,
    http2_places: Arc<Semaphore>,
}

impl Identity {
    pub(crate) fn new(hosts: Vec<String>) -> Result<Self, BrokerError> {
        Self::issue(hosts).map_err(BrokerError::Certificate)
    }

    /// With a permit the client speaks HTTP/2, and the permit must be held while it does.
    pub(crate) async fn accept<C: Duplex>(
        &self,
        client: C,
    ) -> io::Result<(TlsStream<C>, Option<OwnedSemaphorePermit>)> {
        let started = LazyConfigAcceptor::new(Acceptor::default(), client).await?;
        let is_offered = started
            .client_hello()
            .alpn()
            .into_iter()
            .flatten()
            .any(|name| name == HTTP2);
        let place = if is_offered {
            self.http2_places.clone().try_acquire_owned().ok()
        } else {
            None
        };
        let config = if place.is_some() {
            &self.http2
        } else {
            &self.http1
        };
        Ok((started.into_stream(config.clone()).await?, place))
    }

    fn issue(hosts: Vec<String>) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let mut authority = described("cofferdam sandbox authority", Vec::new())?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut server = described("cofferdam broker", hosts)?;
        server.is_ca = IsCa::ExplicitNoCa;
        server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let chain = vec![server.signed_by(&key, &authority)?.der().clone()];

        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        let speaking = |protocol: &[u8]| {
            let mut config = config.clone();
            config.alpn_protocols = vec![protocol.into()];
            Arc::new(config)
        };
        Ok(Self {
            authority: pem(authority.der()),
            http1: speaking(b"http/1.1"),
            http2: speaking(HTTP2),
            http2_places: Arc::new(Semaphore::new(HTTP2_CONNECTIONS)),
        })
    }
}

fn described(name: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.use_authority_key_identifier_extension = true;
    // The clock of an engine's virtual machine falls behind while the host sleeps.
    params.not_before = OffsetDateTime::now_utc() - Duration::days(30);
    params.not_after = OffsetDateTime::now_utc() + Duration::days(365);
    Ok(params)
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is much lighter to build"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub(crate) fn pem(der: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new("CERTIFICATE", der), config)
}
