//! The certificates that the broker shows where it ends TLS.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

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
use crate::host::Host;
use crate::refusal::Refusal;

/// Each can carry many requests, which the channel's limit on streams does not see.
/// Further clients get HTTP/1.1.
const HTTP2_CONNECTIONS: usize = 16;
const HTTP2: &[u8] = b"h2";

/// A sandbox can have the broker answer under many names, where a rule is a wildcard.
const MAX_HOSTS: usize = 256;

type Fault = Box<dyn std::error::Error + Send + Sync>;

/// Its key is only ever in this process's memory, and only its own sandbox trusts it.
pub(crate) struct Authority {
    pub(crate) pem: String,
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// For HTTP/1.1 and for HTTP/2.
    issued: Mutex<BTreeMap<Host, [Arc<ServerConfig>; 2]>>,
    http2_places: Arc<Semaphore>,
}

impl Authority {
    pub(crate) fn new() -> Result<Self, BrokerError> {
        let issuer = || {
            let mut params = described("cofferdam sandbox authority", Vec::new())?;
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            CertifiedIssuer::self_signed(params, KeyPair::generate()?)
        };
        let issuer = issuer().map_err(|error| BrokerError::Certificate(error.into()))?;
        Ok(Self {
            pem: pem(issuer.der()),
            issuer,
            issued: Mutex::default(),
            http2_places: Arc::new(Semaphore::new(HTTP2_CONNECTIONS)),
        })
    }

    /// With a permit the client speaks HTTP/2, and the permit must be held while it does.
    pub(crate) async fn accept<C: Duplex>(
        &self,
        client: C,
        host: &Host,
    ) -> Result<(TlsStream<C>, Option<OwnedSemaphorePermit>), Refusal> {
        let failed = |error: io::Error| {
            tracing::debug!("a client's handshake for {host} failed: {error}");
            Refusal::BadRequest(
                "the TLS handshake failed; the program may not trust the sandbox's authority",
            )
        };
        let started = LazyConfigAcceptor::new(Acceptor::default(), client)
            .await
            .map_err(failed)?;
        let is_host = |name: &str| name.parse().is_ok_and(|asked| host.is(&asked));
        if !started.client_hello().server_name().is_none_or(is_host) {
            return Err(Refusal::NameMismatch);
        }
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
        let [http1, http2] = self
            .configs(host)
            .map_err(io::Error::other)
            .map_err(failed)?;
        let config = if place.is_some() { http2 } else { http1 };
        Ok((started.into_stream(config).await.map_err(failed)?, place))
    }

    fn configs(&self, host: &Host) -> Result<[Arc<ServerConfig>; 2], Fault> {
        let mut issued = self.issued.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(configs) = issued.get(host) {
            return Ok(configs.clone());
        }
        if issued.len() >= MAX_HOSTS {
            issued.clear();
        }
        let configs = self.issue(host)?;
        issued.insert(host.clone(), configs.clone());
        Ok(configs)
    }

    fn issue(&self, host: &Host) -> Result<[Arc<ServerConfig>; 2], Fault> {
        let names = if host.is_local() {
            ["localhost", "127.0.0.1", "::1"].map(Into::into).into()
        } else {
            vec![host.bare()]
        };
        let mut server = described("cofferdam broker", names)?;
        server.is_ca = IsCa::ExplicitNoCa;
        server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let chain = vec![server.signed_by(&key, &self.issuer)?.der().clone()];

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
        Ok([b"http/1.1", HTTP2].map(speaking))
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
