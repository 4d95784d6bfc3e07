//! A mock of any web server, on one loopback port. It speaks HTTP and HTTPS, and is also a proxy
//! that plays every host itself and forwards nothing.

use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::pin::Pin;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Method, Request, Response};
use hyper_util::rt::TokioIo;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::oneshot;
use tokio_rustls::LazyConfigAcceptor;

/// What a tunnel to a port other than 80 and 443 says first. It then echoes.
pub const BANNER: &str = "SSH-2.0-mock";

pub type Reply = Response<Vec<u8>>;
type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub struct MockWeb {
    port: u16,
    authority_file: NamedTempFile,
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

#[derive(Debug, Clone)]
pub struct Seen {
    pub method: Method,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

struct Shared {
    answer: Box<dyn Fn(&Seen) -> Reply + Send + Sync>,
    authority: CertifiedIssuer<'static, KeyPair>,
    seen: Mutex<Vec<Seen>>,
}

impl Seen {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }
}

pub fn reply(status: u16, body: impl Into<Vec<u8>>) -> Reply {
    Response::builder()
        .status(status)
        .body(body.into())
        .unwrap()
}

impl MockWeb {
    /// Listens until it is dropped.
    pub fn start(answer: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "mock web authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let authority_file = NamedTempFile::new().unwrap();
        fs::write(&authority_file, authority.pem()).unwrap();
        let shared = Arc::new(Shared {
            answer: Box::new(answer),
            authority,
            seen: Mutex::default(),
        });

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let (stop, stopped) = oneshot::channel();
        let accepting = accept(listener, shared.clone());
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap();
            runtime.spawn(accepting);
            let _ = runtime.block_on(stopped);
        });
        Self {
            port,
            authority_file,
            shared,
            _stop: stop,
        }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Makes this mock the command's proxy, and the one authority that it trusts.
    pub fn intercept<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let proxy = format!("http://user:password@127.0.0.1:{}", self.port);
        command.env("HTTPS_PROXY", &proxy).env("HTTP_PROXY", &proxy);
        command.env("SSL_CERT_FILE", self.authority_file.path())
    }

    /// The requests since the last call, with those to the proxy.
    pub fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut self.shared.seen.lock().unwrap())
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    loop {
        let connection = listener.accept().await.unwrap().0;
        connection.set_nodelay(true).unwrap();
        tokio::spawn(serve(connection, shared.clone()));
    }
}

fn serve(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    shared: Arc<Shared>,
) -> Pin<Box<dyn Future<Output = Fallible<()>> + Send>> {
    Box::pin(async move {
        let mut stream = BufReader::new(stream);
        let service = service_fn(|request| route(request, shared.clone()));
        let server = http1::Builder::new();
        if stream.fill_buf().await?.first() != Some(&0x16) {
            return Ok(server
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades()
                .await?);
        }
        let start = LazyConfigAcceptor::new(rustls::server::Acceptor::default(), stream).await?;
        let config = identity(
            start.client_hello().server_name().unwrap_or("127.0.0.1"),
            &shared,
        )?;
        Ok(server
            .serve_connection(TokioIo::new(start.into_stream(config).await?), service)
            .await?)
    })
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum algorithms, which a mock can do without"
)]
fn identity(host: &str, shared: &Shared) -> Fallible<Arc<ServerConfig>> {
    let key = KeyPair::generate()?;
    let mut params = CertificateParams::new([host.to_owned()])?;
    params.use_authority_key_identifier_extension = true;
    let certificate = params.signed_by(&key, &shared.authority)?;
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.into()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            )?;
    Ok(config.into())
}

async fn route(
    mut request: Request<Incoming>,
    shared: Arc<Shared>,
) -> Fallible<Response<Full<Bytes>>> {
    let upgrade = hyper::upgrade::on(&mut request);
    let (head, body) = request.into_parts();
    let seen = Seen {
        method: head.method,
        path: head.uri.path().to_owned(),
        query: head.uri.query().unwrap_or_default().to_owned(),
        headers: head.headers,
        body: body.collect().await?.to_bytes(),
    };
    shared.seen.lock().unwrap().push(seen.clone());
    if seen.method != Method::CONNECT {
        return Ok((shared.answer)(&seen).map(Full::from));
    }
    tokio::spawn(async move {
        let mut tunnel = TokioIo::new(upgrade.await?);
        if matches!(head.uri.port_u16(), Some(80 | 443)) {
            return serve(tunnel, shared).await;
        }
        tunnel.write_all(format!("{BANNER}\r\n").as_bytes()).await?;
        let (mut reader, mut writer) = tokio::io::split(tunnel);
        Ok(tokio::io::copy(&mut reader, &mut writer).await.map(drop)?)
    });
    Ok(Response::default())
}

/// Answers with the real `git http-backend`, for the repositories in `root`.
pub fn git_backend(root: &Path, seen: &Seen) -> Reply {
    let mut backend = Command::new("git");
    backend
        .arg("http-backend")
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    backend
        .env("GIT_PROJECT_ROOT", root)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("REMOTE_USER", "test");
    backend
        .env("REQUEST_METHOD", seen.method.as_str())
        .env("PATH_INFO", &seen.path);
    backend
        .env("QUERY_STRING", &seen.query)
        .env("CONTENT_TYPE", seen.header("content-type"));
    backend.env("HTTP_CONTENT_ENCODING", seen.header("content-encoding"));
    backend.env("GIT_PROTOCOL", seen.header("git-protocol"));
    let mut child = backend
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut stdin, body) = (child.stdin.take().unwrap(), seen.body.clone());
    thread::spawn(move || stdin.write_all(&body));
    let output = child.wait_with_output().unwrap().stdout;

    let end = output
        .windows(4)
        .position(|bytes| bytes == b"\r\n\r\n")
        .unwrap();
    let headers = str::from_utf8(&output[..end])
        .unwrap()
        .lines()
        .filter_map(|line| line.split_once(": "));
    let response = headers.fold(Response::builder(), |response, (name, value)| match name {
        "Status" => response.status(&value[..3]),
        _ => response.header(name, value),
    });
    response.body(output[end + 4..].to_vec()).unwrap()
}
