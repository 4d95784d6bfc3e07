//! A mock of the model APIs that agents call. Each turn runs one shell command, and then ends.
//!
//! Its port serves the APIs over plain HTTP. It is also a proxy that plays the vendors' hosts
//! itself and forwards nothing, so a command that uses it as its proxy can reach no other server.

mod anthropic;
mod gemini;
mod oauth;
mod openai;
mod server;

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use hyper::HeaderMap;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use tempfile::NamedTempFile;
use tokio::sync::oneshot;

pub use self::oauth::Tokens;

/// The text that ends each turn.
pub const LAST_WORDS: &str = "The mock model is done.";

/// A prompt that holds this gets a question back, in place of the command.
pub const ASK_ME: &str = "Ask me first";
pub const QUESTION: &str = "Shall the mock go on?";

pub struct MockModel {
    port: u16,
    authority_file: NamedTempFile,
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

/// A request that a model answered, or one message of a WebSocket.
#[derive(Debug, Clone)]
pub struct ModelRequest {
    /// Empty for a WebSocket's message.
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
}

struct Shared {
    command: String,
    authority: CertifiedIssuer<'static, KeyPair>,
    requests: Mutex<Vec<ModelRequest>>,
    tokens: Mutex<Tokens>,
}

impl MockModel {
    /// Listens on a free port of the loopback until it is dropped.
    pub fn start(command: &str) -> Self {
        let shared = Arc::new(Shared {
            command: command.to_owned(),
            authority: authority(),
            requests: Mutex::default(),
            tokens: Mutex::default(),
        });
        let authority_file = NamedTempFile::new().unwrap();
        fs::write(&authority_file, shared.authority.pem()).unwrap();
        fs::set_permissions(&authority_file, fs::Permissions::from_mode(0o644)).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let (stop, stopped) = oneshot::channel();
        let serving = server::serve(listener, Arc::clone(&shared));
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap();
            runtime.spawn(serving);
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

    /// The certificate that signs those of the hosts that it plays.
    pub fn authority_file(&self) -> &Path {
        self.authority_file.path()
    }

    /// Makes this mock the command's proxy, and the one authority that it trusts.
    pub fn intercept<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let proxy = format!("http://127.0.0.1:{}", self.port);
        command.env("HTTPS_PROXY", &proxy).env("HTTP_PROXY", &proxy);
        command.env("SSL_CERT_FILE", self.authority_file())
    }

    /// Those since the last call.
    pub fn take_requests(&self) -> Vec<ModelRequest> {
        std::mem::take(&mut self.shared.requests.lock().unwrap())
    }

    /// What has happened to the one subscription login that it knows.
    pub fn tokens(&self) -> Tokens {
        self.shared.tokens.lock().unwrap().clone()
    }
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, "mock model authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}_{:016x}", fastrand::u64(..))
}

fn wants_question(prompt: &serde_json::Value) -> bool {
    prompt.to_string().contains(ASK_ME)
}

/// Arguments for an agent's tool that asks the user. Each such tool needs one field of its own.
fn question(field: &str, value: impl Into<serde_json::Value>) -> serde_json::Value {
    let options =
        ["Yes", "No"].map(|label| serde_json::json!({"label": label, "description": label}));
    serde_json::json!({"questions": [{"question": QUESTION, "header": "Go on", "options": options, field: value.into()}]})
}

/// The items of a JSON array. Anything else has none.
fn items(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
