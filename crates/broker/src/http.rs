//! Serves one HTTP/1 connection from the sandbox: finds each request's host, and answers refusals.

mod forward;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use cofferdam_diagnostic::log::OrLog;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;

use self::forward::Forwarder;
pub(crate) use self::forward::is_structural;
use crate::host::{HTTPS, default_port};
use crate::refusal::Refusal;
use crate::{Broker, Io, Pending, Target};

/// It bounds a request's head, and what is buffered of a body.
const MAX_BUFFER: usize = 64 << 10;

type Body = BoxBody<Bytes, hyper::Error>;

pub(crate) enum Entrance {
    /// Each request names its own host.
    Proxy,
    /// The connection was made to this host.
    Fixed { target: Target, tls: bool },
}

struct Session {
    broker: Arc<Broker>,
    entrance: Entrance,
    forwarder: Forwarder,
}

/// Boxed, because a CONNECT request leads back here.
pub(crate) fn serve(broker: Arc<Broker>, client: Io, entrance: Entrance) -> Pending<()> {
    let session = Arc::new(Session {
        forwarder: Forwarder::new(broker.clone()),
        broker: broker.clone(),
        entrance,
    });
    Box::pin(async move {
        let service = service_fn(move |request| session.clone().answer(request));
        let served = server()
            .serve_connection(TokioIo::new(client), service)
            .with_upgrades()
            .await;
        if served.is_err_and(|error| error.is_parse()) {
            broker.refuse(
                None,
                &Refusal::BadRequest("it is not HTTP/1, or its head is over 64 KiB"),
            );
        }
    })
}

/// Answers one request with a refusal that has been recorded.
pub(crate) async fn answer_once(client: Io, refusal: &Refusal, text: &str) {
    let service = service_fn(|_| async { Ok::<_, Infallible>(refusal_response(refusal, text)) });
    let served = server()
        .keep_alive(false)
        .serve_connection(TokioIo::new(client), service)
        .await;
    served.or_log("explain a refusal");
}

fn server() -> Builder {
    let mut builder = Builder::new();
    builder
        .max_buf_size(MAX_BUFFER)
        .header_read_timeout(None)
        .preserve_header_case(true);
    builder
}

impl Session {
    /// An error closes the client's connection with no answer.
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Body>> {
        let (target, answered) = match self.entrance.destination(&request) {
            Ok((target, _)) if request.method() == Method::CONNECT => (
                Some(target.clone()),
                self.connect(request, target).await.map(Some),
            ),
            Ok((target, tls)) => (
                Some(target.clone()),
                self.forwarder.send(request, &target, tls).await,
            ),
            Err(refusal) => match &self.entrance {
                Entrance::Fixed { target, .. } => (Some(target.clone()), Err(refusal)),
                Entrance::Proxy => (None, Err(refusal)),
            },
        };
        match answered {
            Ok(response) => response.ok_or_else(|| io::ErrorKind::ConnectionReset.into()),
            Err(refusal) => Ok(refusal_response(
                &refusal,
                &self.broker.refuse(target.as_ref(), &refusal),
            )),
        }
    }

    async fn connect(
        &self,
        request: Request<Incoming>,
        target: Target,
    ) -> Result<Response<Body>, Refusal> {
        let passage = self.broker.admit(&target).await?;
        let broker = self.broker.clone();
        tokio::spawn(async move {
            if let Ok(client) = hyper::upgrade::on(request).await {
                broker
                    .carry(Box::new(TokioIo::new(client)), target, passage)
                    .await;
            }
        });
        Ok(Response::new(whole(Bytes::new())))
    }
}

impl Entrance {
    /// Where a request goes, and whether over TLS.
    fn destination<B>(&self, request: &Request<B>) -> Result<(Target, bool), Refusal> {
        let parse = |authority, port| Target::parse(authority, port).map_err(Refusal::BadRequest);
        let in_url = request
            .uri()
            .authority()
            .map(|authority| authority.as_str());
        match (self, request.method() == Method::CONNECT) {
            (Self::Proxy, true) => Ok((parse(in_url.unwrap_or_default(), HTTPS)?, false)),
            (Self::Proxy, false) => {
                let tls = match request.uri().scheme_str() {
                    Some("http") => false,
                    Some("https") => true,
                    _ => {
                        return Err(Refusal::BadRequest(
                            "a proxy needs a whole http or https URL",
                        ));
                    }
                };
                let without_login = in_url.and_then(|authority| authority.rsplit('@').next());
                Ok((
                    parse(without_login.unwrap_or_default(), default_port(tls))?,
                    tls,
                ))
            }
            (Self::Fixed { .. }, true) => Err(Refusal::BadRequest("CONNECT cannot be nested")),
            (Self::Fixed { target, tls }, false) => {
                let in_headers = request
                    .headers()
                    .get_all(HOST)
                    .into_iter()
                    .map(|host| host.to_str().unwrap_or(""));
                let mut agreed = target.clone();
                // Only localhost has several spellings. Its certificate is checked against the
                // client's.
                for claim in in_url.into_iter().chain(in_headers) {
                    agreed = parse(claim, target.port)?;
                    if !agreed.is(target) {
                        return Err(Refusal::NameMismatch);
                    }
                }
                Ok((agreed, *tls))
            }
        }
    }
}

fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into())
        .map_err(|never| match never {})
        .boxed()
}

fn refusal_response(refusal: &Refusal, text: &str) -> Response<Body> {
    let mut response = Response::new(whole(format!("{text}\n")));
    *response.status_mut() = refusal.status();
    response.headers_mut().insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    response.headers_mut().insert(
        "x-cofferdam-refusal",
        HeaderValue::from_static(refusal.code()),
    );
    // Of a refused CONNECT, most clients show the status line at best.
    if let Ok(phrase) = ReasonPhrase::try_from(text.as_bytes()) {
        response.extensions_mut().insert(phrase);
    }
    response
}
