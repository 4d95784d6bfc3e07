//! The mock's transports: HTTP, TLS in a proxy tunnel, server-sent events and WebSocket.

use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Method, Request, Response, header};
use hyper_util::rt::TokioIo;
use rcgen::{CertificateParams, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::openai::Conversation;
use super::{ModelRequest, Shared, anthropic, gemini};

const PLAYED: [&str; 10] = [
    "api.anthropic.com",
    "platform.claude.com",
    "api.openai.com",
    "auth.openai.com",
    "chatgpt.com",
    "generativelanguage.googleapis.com",
    "aiplatform.googleapis.com",
    "cloudcode-pa.googleapis.com",
    "oauth2.googleapis.com",
    "www.googleapis.com",
];

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(super) async fn serve(listener: std::net::TcpListener, shared: Arc<Shared>) {
    listener.set_nonblocking(true).unwrap();
    let listener = TcpListener::from_std(listener).unwrap();
    loop {
        spawn_http(listener.accept().await.unwrap().0, Arc::clone(&shared));
    }
}

fn spawn_http(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, shared: Arc<Shared>) {
    let service = service_fn(move |request| route(request, Arc::clone(&shared)));
    tokio::spawn(
        http1::Builder::new()
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades(),
    );
}

async fn route(request: Request<Incoming>, shared: Arc<Shared>) -> Fallible<Response<String>> {
    if let Some(host) = request.uri().host().map(str::to_owned) {
        if request.method() != Method::CONNECT || !PLAYED.contains(&host.as_str()) {
            return reply(403, &json!({"error": "the mock forwards nothing"}));
        }
        tokio::spawn(play_host(host, request, shared));
        return Ok(Response::default());
    }
    if let Some(key) = request.headers().get(header::SEC_WEBSOCKET_KEY) {
        let response = Response::builder()
            .status(101)
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "websocket")
            .header(
                header::SEC_WEBSOCKET_ACCEPT,
                derive_accept_key(key.as_bytes()),
            );
        tokio::spawn(converse(request, shared));
        return Ok(response.body(String::new())?);
    }
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let body =
        serde_json::from_slice(&body).unwrap_or_else(|_| form_urlencoded::parse(&body).collect());
    answer(head.uri.path(), &head.headers, &body, &shared)
}

fn answer(
    path: &str,
    headers: &HeaderMap,
    body: &Value,
    shared: &Shared,
) -> Fallible<Response<String>> {
    let command = &shared.command;
    let response = match path.rsplit(['/', ':']).next() {
        Some("messages") => stream(&anthropic::events(body, command)),
        Some("responses") => stream(&Conversation::default().events(body, command)),
        Some("streamGenerateContent") => stream(&[gemini::answer(body, command)]),
        Some("generateContent") => reply(200, &gemini::answer(body, command)),
        // Codex sends nothing until it knows which host serves the account.
        Some("check") => {
            let account = json!({
                "id": "made-up", "workspace_backend_origin": "https://chatgpt.com",
                "account_routing_override": "NO_CONSTRAINT",
            });
            return reply(200, &json!({"accounts": [account]}));
        }
        Some("loadCodeAssist") => return reply(200, &gemini::account()),
        Some("tokeninfo" | "userinfo") => {
            let known = json!({"email": "test@example.invalid", "expires_in": 3600, "scope": ""});
            return reply(200, &known);
        }
        Some("revoke") => {
            shared.tokens.lock().unwrap().revoked += 1;
            return reply(200, &json!({}));
        }
        Some("token") => {
            return match shared.tokens.lock().unwrap().grant(body) {
                Some(tokens) => reply(200, &tokens),
                None => reply(400, &json!({"error": "invalid_grant"})),
            };
        }
        _ => return reply(404, &json!({})),
    };
    record(shared, path, headers, body);
    response
}

fn record(shared: &Shared, path: &str, headers: &HeaderMap, body: &Value) {
    let request = ModelRequest {
        path: path.to_owned(),
        headers: headers.clone(),
        body: body.to_string(),
    };
    shared.requests.lock().unwrap().push(request);
}

fn reply(status: u16, body: &Value) -> Fallible<Response<String>> {
    Ok(Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, "application/json")
        .body(body.to_string())?)
}

fn stream(events: &[Value]) -> Fallible<Response<String>> {
    let frame = |event: &Value| match event["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    Ok(Response::builder()
        .header(header::CONTENT_TYPE, "text/event-stream")
        .body(events.iter().map(frame).collect())?)
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum algorithms, which a mock can do without"
)]
async fn play_host(host: String, request: Request<Incoming>, shared: Arc<Shared>) -> Fallible<()> {
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new([host])?.signed_by(&key, &shared.authority)?;
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.into()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            )?;
    let tunnel = TokioIo::new(hyper::upgrade::on(request).await?);
    spawn_http(
        TlsAcceptor::from(Arc::new(config)).accept(tunnel).await?,
        shared,
    );
    Ok(())
}

async fn converse(request: Request<Incoming>, shared: Arc<Shared>) -> Fallible<()> {
    let headers = request.headers().clone();
    let upgraded = TokioIo::new(hyper::upgrade::on(request).await?);
    let mut socket = WebSocketStream::from_raw_socket(upgraded, Role::Server, None).await;
    let mut conversation = Conversation::default();
    while let Some(message) = socket.next().await {
        let Message::Text(text) = message? else {
            continue;
        };
        let body = serde_json::from_str(&text)?;
        record(&shared, "", &headers, &body);
        for event in conversation.events(&body, &shared.command) {
            socket.send(Message::text(event.to_string())).await?;
        }
    }
    Ok(())
}
