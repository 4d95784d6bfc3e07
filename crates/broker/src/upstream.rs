//! Opens connections as the host would: through its proxy, and with its trust store.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use cofferdam_diagnostic::log;
use http_body_util::Empty;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use crate::host::{LOOPBACK, default_port};
use crate::lookup::{Effort, Lookups};
use crate::policy::Reach;
use crate::refusal::Refusal;
use crate::{Dialler, Host, Io, Policy, SystemDialler, Target, certificate, dial};

/// The world beyond the broker.
pub struct Outside {
    dialler: Arc<dyn Dialler>,
    lookups: Lookups,
    proxies: Matcher,
    roots: Vec<CertificateDer<'static>>,
    tls: OnceLock<Result<TlsConnector, rustls::Error>>,
}

/// What a connection will carry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cargo {
    Bytes,
    Http,
    Https,
}

pub(crate) struct Link {
    pub(crate) io: Io,
    /// Set if the peer is the host's proxy, which wants whole URLs, and maybe this
    /// `Proxy-Authorization`.
    pub(crate) proxy: Option<Option<HeaderValue>>,
}

impl Outside {
    pub fn new(
        dialler: impl Dialler + 'static,
        proxies: Matcher,
        roots: Vec<CertificateDer<'static>>,
    ) -> Self {
        let dialler: Arc<dyn Dialler> = Arc::new(dialler);
        Self {
            lookups: Lookups::new(dialler.clone()),
            dialler,
            proxies,
            roots,
            tls: OnceLock::new(),
        }
    }

    /// The real network, with this process's proxy variables and trust store.
    /// Also returns what went wrong if not one certificate could be read.
    /// It blocks while it reads the store.
    pub fn system() -> (Self, Option<String>) {
        let _timed = log::step("reading the trust store");
        let found = rustls_native_certs::load_native_certs();
        let trouble = found
            .errors
            .first()
            .filter(|_| found.certs.is_empty())
            .map(ToString::to_string);
        (
            Self::new(SystemDialler, Matcher::from_env(), found.certs),
            trouble,
        )
    }

    pub(crate) fn roots(&self) -> impl Iterator<Item = String> {
        self.roots.iter().map(|root| certificate::pem(root))
    }

    pub(crate) async fn open(
        &self,
        policy: &Policy,
        reach: Reach,
        target: &Target,
        cargo: Cargo,
    ) -> Result<Link, Refusal> {
        let check = |addresses: &[IpAddr]| {
            addresses.iter().try_for_each(|&address| {
                let is_own = reach != Reach::Any && self.dialler.is_own(address);
                policy.judge_address(reach, address, target.port, is_own)
            })
        };
        let io = if let Some(proxy) = self.proxy_for(target, cargo) {
            // The proxy picks the address, and may know names that we do not. We check what we can.
            if reach != Reach::Any {
                check(
                    &self
                        .addresses(&target.host, Effort::Once)
                        .await
                        .unwrap_or_default(),
                )?;
            }
            let io = self.reach_proxy(proxy.uri()).await?;
            if cargo == Cargo::Http {
                return Ok(Link {
                    io,
                    proxy: Some(proxy.basic_auth().cloned()),
                });
            }
            tunnel_through(io, &proxy, target).await?
        } else {
            let addresses = self.addresses(&target.host, Effort::Retried).await?;
            check(&addresses)?;
            self.connect(&addresses, target.port).await?
        };
        let io = if cargo == Cargo::Https {
            self.secure(io, &target.host).await?
        } else {
            io
        };
        Ok(Link { io, proxy: None })
    }

    fn proxy_for(&self, target: &Target, cargo: Cargo) -> Option<Intercept> {
        let scheme = if cargo == Cargo::Http {
            "http"
        } else {
            "https"
        };
        let url = format!("{scheme}://{target}").parse().ok()?;
        self.proxies
            .intercept(&url)
            .filter(|_| !target.host.is_local())
    }

    async fn addresses(&self, host: &Host, effort: Effort) -> Result<Vec<IpAddr>, Refusal> {
        match host {
            Host::Address(address) => Ok(vec![*address]),
            Host::Name(_) if host.is_local() => Ok(LOOPBACK.to_vec()),
            Host::Name(name) => self
                .lookups
                .find(name, effort)
                .await
                .map_err(Refusal::unreachable),
        }
    }

    async fn connect(&self, addresses: &[IpAddr], port: u16) -> Result<Io, Refusal> {
        dial::connect_any(self.dialler.as_ref(), addresses, port)
            .await
            .map_err(Refusal::unreachable)
    }

    async fn reach_proxy(&self, url: &Uri) -> Result<Io, Refusal> {
        let reached = async {
            let tls = match url.scheme_str() {
                Some("http") => false,
                Some("https") => true,
                _ => return Err(Refusal::Unreachable("SOCKS is not supported".into())),
            };
            let authority = url.authority().map_or("", |authority| authority.as_str());
            let proxy = Target::parse(authority, default_port(tls)).map_err(Refusal::BadRequest)?;
            let io = self
                .connect(
                    &self.addresses(&proxy.host, Effort::Retried).await?,
                    proxy.port,
                )
                .await?;
            if tls {
                self.secure(io, &proxy.host).await
            } else {
                Ok(io)
            }
        };
        reached
            .await
            .map_err(|why| Refusal::Unreachable(format!("the host's proxy: {why}")))
    }

    async fn secure(&self, io: Io, host: &Host) -> Result<Io, Refusal> {
        let connector = self.tls.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(self.roots.iter().cloned());
            let config = ClientConfig::builder_with_provider(certificate::provider())
                .with_safe_default_protocol_versions()?;
            Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
        });
        let connector = connector.as_ref().map_err(Refusal::unreachable)?;
        let name = ServerName::try_from(host.bare()).map_err(Refusal::unreachable)?;
        Ok(Box::new(
            connector
                .connect(name, io)
                .await
                .map_err(Refusal::unreachable)?,
        ))
    }
}

async fn tunnel_through(io: Io, proxy: &Intercept, target: &Target) -> Result<Io, Refusal> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(io))
        .await
        .map_err(Refusal::unreachable)?;
    tokio::spawn(connection.with_upgrades());
    let request = Request::connect(target.to_string()).header(HOST, target.to_string());
    let mut request = request
        .body(Empty::<Bytes>::new())
        .map_err(Refusal::unreachable)?;
    request.headers_mut().extend(
        proxy
            .basic_auth()
            .map(|login| (PROXY_AUTHORIZATION, login.clone())),
    );
    let response = sender
        .send_request(request)
        .await
        .map_err(Refusal::unreachable)?;
    if !response.status().is_success() {
        return Err(Refusal::Unreachable(format!(
            "the host's proxy answered {}",
            response.status()
        )));
    }
    Ok(Box::new(TokioIo::new(
        hyper::upgrade::on(response)
            .await
            .map_err(Refusal::unreachable)?,
    )))
}
