//! A broker whose outside is in memory. A test plays both the client and the server.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cofferdam_broker::{
    Broker, Config, Dialler, Io, Mode, Outside, Owner, Pending, Policy, Secret, Source, Target, log,
};
use hyper_util::client::proxy::matcher::Matcher;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
use tokio::sync::mpsc;
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub(crate) const VALUE: &str = "canary-0123456789";
pub(crate) const PLACEHOLDER: &str = "cofferdam-placeholder-KEY";
const PIPE: usize = 16 << 10;

pub(crate) struct World {
    pub(crate) broker: Arc<Broker>,
    pub(crate) told: Arc<Told>,
    calls: Arc<Mutex<Vec<String>>>,
    servers: mpsc::UnboundedReceiver<Io>,
    /// For `api.test`, and trusted by the broker.
    identity: TlsAcceptor,
    folder: TempDir,
}

#[derive(Default)]
pub(crate) struct Given {
    /// `public` unless it is given.
    pub(crate) mode: Option<Mode>,
    pub(crate) read: &'static str,
    pub(crate) sources: Vec<Source>,
    pub(crate) allow: &'static str,
    pub(crate) deny: &'static str,
    /// The hosts of the secret KEY.
    pub(crate) secret: &'static str,
    pub(crate) proxy: &'static str,
}

struct Fake {
    calls: Arc<Mutex<Vec<String>>>,
    servers: mpsc::UnboundedSender<Io>,
}

impl Dialler for Fake {
    fn resolve(&self, name: &str) -> Pending<io::Result<Vec<IpAddr>>> {
        let (mut calls, call) = (self.calls.lock().unwrap(), format!("resolve {name}"));
        let addresses: &[&str] = match name {
            "inner.test" => &["10.0.0.5"],
            "mixed.test" => &["1.1.1.1", "::ffff:127.0.0.1"],
            "own.test" => &["2.2.2.2"],
            "dual.test" => &["2606::1", "1.1.1.1"],
            "rebind.test" if calls.contains(&call) => &["169.254.169.254"],
            _ => &["1.1.1.1"],
        };
        let failure = match name {
            "absent.test" => Some(io::ErrorKind::NotFound),
            "down.test" => Some(io::ErrorKind::TimedOut),
            "flaky.test" if !calls.contains(&call) => Some(io::ErrorKind::TimedOut),
            _ => None,
        };
        calls.push(call);
        Box::pin(async move {
            tokio::time::sleep(Duration::from_millis(20)).await;
            match failure {
                Some(kind) => Err(kind.into()),
                None => Ok(addresses
                    .iter()
                    .map(|address| address.parse().unwrap())
                    .collect()),
            }
        })
    }

    /// No IPv6 address ever answers.
    fn connect(&self, address: SocketAddr) -> Pending<io::Result<Io>> {
        self.calls.lock().unwrap().push(format!("dial {address}"));
        if address.is_ipv6() {
            return Box::pin(std::future::pending());
        }
        let (near, far) = duplex(PIPE);
        self.servers.send(Box::new(far)).unwrap();
        Box::pin(async { Ok(Box::new(near) as Io) })
    }

    fn is_own(&self, address: IpAddr) -> bool {
        address.to_string() == "2.2.2.2"
    }
}

/// Notes the failures that it is told of.
#[derive(Default)]
pub(crate) struct Told(pub(crate) Mutex<Vec<String>>);

impl Owner for Told {
    fn branches(&self, _: Vec<String>) -> Pending<Vec<String>> {
        Box::pin(async { Vec::new() })
    }

    fn loss(&self, _: Vec<[String; 3]>) -> Pending<Option<String>> {
        Box::pin(async { None })
    }

    fn refused(&self, _: &Target, _: &str, _: &str) {}

    fn failed(&self, target: &Target, why: &str) {
        self.0.lock().unwrap().push(format!("{target}: {why}"));
    }
}

#[expect(deprecated, reason = "the broker's own provider")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

impl World {
    pub(crate) fn new(given: Given) -> Self {
        let rules = |list: &str| {
            list.split_whitespace()
                .map(|rule| rule.parse().unwrap())
                .collect()
        };
        let policy = Policy {
            is_wide: false,
            mode: given.mode.unwrap_or(Mode::Public),
            allow_read: rules(given.read),
            sources: given.sources,
            allow: rules(given.allow),
            implied: Vec::new(),
            deny: rules(given.deny),
        };
        let secret = (!given.secret.is_empty())
            .then(|| format!("KEY={}", given.secret).parse::<Secret>().unwrap());
        let secrets = secret
            .map(|secret| secret.unlock(VALUE).unwrap())
            .into_iter()
            .collect();

        let own = rcgen::generate_simple_self_signed(["api.test".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap();
        let config = config
            .with_no_client_auth()
            .with_single_cert(vec![own.cert.der().clone()], key)
            .unwrap();

        let (calls, (sender, servers), folder) = (
            Arc::default(),
            mpsc::unbounded_channel(),
            TempDir::new().unwrap(),
        );
        let dialler = Fake {
            calls: Arc::clone(&calls),
            servers: sender,
        };
        let proxies = Matcher::builder().all(given.proxy).no("near.test").build();
        let outside = Outside::new(dialler, proxies, vec![own.cert.der().clone()]);
        let told = Arc::new(Told::default());
        let (sandbox, log_folder, owner) = ("box".into(), folder.path().into(), told.clone());
        let broker = Broker::new(Config {
            sandbox,
            policy,
            secrets,
            login: None,
            log_folder,
            outside,
            owner,
        })
        .unwrap();
        Self {
            broker,
            told,
            calls,
            servers,
            identity: Arc::new(config).into(),
            folder,
        }
    }

    pub(crate) fn proxy(&self) -> Peer {
        let (near, far) = duplex(PIPE);
        tokio::spawn(self.broker.clone().serve_proxy(Box::new(far)));
        Peer(Box::new(near))
    }

    pub(crate) fn direct(&self, host: &'static str, port: u16) -> Peer {
        let (near, far) = duplex(PIPE);
        tokio::spawn(self.broker.clone().serve_direct(Box::new(far), host, port));
        Peer(Box::new(near))
    }

    /// Asks the proxy for a tunnel, and returns the head of its answer too.
    pub(crate) async fn connect(&self, target: &str) -> (Peer, String) {
        let mut client = self.proxy();
        client
            .send(&format!("CONNECT {target} HTTP/1.1\r\n\r\n"))
            .await;
        let head = client.head().await;
        (client, head)
    }

    /// Starts TLS, trusting what a sandbox would.
    pub(crate) fn secure(
        &self,
        client: Peer,
        name: &'static str,
    ) -> impl Future<Output = io::Result<Peer>> + use<> {
        let secured = self.secure_offering(client, name, &[]);
        async { Ok(secured.await?.0) }
    }

    /// Also returns the protocol that the broker chose.
    pub(crate) fn secure_offering(
        &self,
        client: Peer,
        name: &'static str,
        protocols: &[&str],
    ) -> impl Future<Output = io::Result<(Peer, String)>> + use<> {
        let mut roots = RootCertStore::empty();
        for pem in self.broker.certificates() {
            roots
                .add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap())
                .unwrap();
        }
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap();
        let mut config = config.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = protocols
            .iter()
            .map(|name| name.as_bytes().into())
            .collect();
        async move {
            let secured = TlsConnector::from(Arc::new(config))
                .connect(name.try_into().unwrap(), client.0)
                .await?;
            let chosen = secured
                .get_ref()
                .1
                .alpn_protocol()
                .unwrap_or_default()
                .escape_ascii()
                .to_string();
            Ok((Peer(Box::new(secured)), chosen))
        }
    }

    /// The far end of the next connection that the broker makes.
    pub(crate) async fn server(&mut self) -> Peer {
        Peer(soon(self.servers.recv()).await.unwrap())
    }

    pub(crate) async fn tls_server(&mut self) -> io::Result<Peer> {
        let plain = self.server().await;
        Ok(Peer(Box::new(soon(self.identity.accept(plain.0)).await?)))
    }

    pub(crate) fn calls(&self) -> Vec<String> {
        self.calls.lock().unwrap().clone()
    }

    /// The log, once the broker has nothing left to do.
    pub(crate) async fn log(&self) -> Vec<log::Entry> {
        tokio::time::sleep(Duration::from_secs(1)).await;
        log::read(self.folder.path()).unwrap()
    }

    pub(crate) async fn reasons(&self) -> Vec<String> {
        self.log()
            .await
            .into_iter()
            .filter_map(|entry| entry.reason)
            .collect()
    }
}

async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work)
        .await
        .expect("nothing came")
}

pub(crate) struct Peer(pub(crate) Io);

impl Peer {
    pub(crate) async fn send(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
        self.0.flush().await.unwrap();
    }

    /// Reads up to and with `end`.
    pub(crate) async fn until(&mut self, end: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(end) {
            let byte = soon(self.0.read_u8()).await;
            text.push(
                byte.unwrap_or_else(|error| panic!("{error} after {text:?}"))
                    .into(),
            );
        }
        text
    }

    pub(crate) async fn head(&mut self) -> String {
        self.until("\r\n\r\n").await
    }

    /// All that comes before the connection ends, however it does.
    pub(crate) async fn rest(&mut self) -> String {
        let mut bytes = Vec::new();
        let _ = soon(self.0.read_to_end(&mut bytes)).await;
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
