//! Serves one HTTP connection from the sandbox: finds each request's host, and answers refusals.

mod admission;
mod exchange;
mod forward;
mod passage;
mod pipeline;
mod refresh;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use cofferdam_diagnostic::log::OrLog;
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};

use self::exchange::{MAX_BUFFER, whole};
use self::forward::Forwarder;
pub(crate) use self::passage::Passage;
use crate::gate::Gate;
use crate::host::{HTTPS, default_port};
use crate::pool::{Body, Origin};
use crate::refusal::Refusal;
use crate::{Io, Pending, Target};

/// The requests that one HTTP/2 connection may have under way.
const MAX_STREAMS: u32 = 64;

pub(crate) enum Protocol {
    Http1,
    Http2,
}

pub(crate) enum Entrance {
    /// Each request names its own host.
    Proxy,
    /// The connection was made to this host.
    Fixed { target: Target, tls: bool },
}

struct Session {
    gate: Arc<Gate>,
    entrance: Entrance,
    forwarder: Forwarder,
}

/// Boxed, because a CONNECT request leads back here.
pub(crate) fn serve(
    gate: Arc<Gate>,
    client: Io,
    entrance: Entrance,
    protocol: Protocol,
) -> Pending<()> {
    let session = Arc::new(Session {
        forwarder: Forwarder::new(gate.clone()),
        gate: gate.clone(),
        entrance,
    });
    Box::pin(async move {
        let service = service_fn(move |request| session.clone().answer(request));
        let served = match protocol {
            Protocol::Http2 => {
                http2_server()
                    .serve_connection(TokioIo::new(client), service)
                    .await
            }
            Protocol::Http1 => {
                let serve_one = |one| -> Pending<io::Result<()>> {
                    let serving = http1_server()
                        .half_close(true)
                        .serve_connection(TokioIo::new(one), service.clone());
                    Box::pin(async { serving.await.map_err(io::Error::other) })
                };
                match pipeline::serve_reads(client, &gate.read_ahead, serve_one).await {
                    Ok(Some(rest)) => {
                        http1_server()
                            .serve_connection(TokioIo::new(rest), service)
                            .with_upgrades()
                            .await
                    }
                    Ok(None) => Ok(()),
                    Err(error) => error.downcast::<hyper::Error>().map_or(Ok(()), Err),
                }
            }
        };
        // Any other error is a client that left without a goodbye, as most do.
        if served.is_err_and(|error| error.is_parse()) {
            gate.refuse(
                None,
                &Refusal::BadRequest("it is not HTTP/1, or its head is over 64 KiB"),
            );
        }
    })
}

/// Answers one request with a refusal that has been recorded.
pub(crate) async fn answer_once(client: Io, refusal: &Refusal, text: &str) {
    let service = service_fn(|_| async { Ok::<_, Infallible>(refusal_response(refusal, text)) });
    let served = http1_server()
        .keep_alive(false)
        .serve_connection(TokioIo::new(client), service)
        .await;
    served.or_log("explain a refusal");
}

fn http2_server() -> http2::Builder<TokioExecutor> {
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_BUFFER);
    // With room for every stream, an upload that a server does not read holds up no other.
    builder
        .initial_stream_window_size(MAX_BUFFER)
        .initial_connection_window_size(MAX_STREAMS * MAX_BUFFER);
    builder.max_send_buf_size(MAX_BUFFER as usize);
    builder
}

fn http1_server() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .max_buf_size(MAX_BUFFER as usize)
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
                self.forwarder.send(request, Origin { target, tls }).await,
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
                &self.gate.refuse(target.as_ref(), &refusal),
            )),
        }
    }

    async fn connect(
        &self,
        request: Request<Incoming>,
        target: Target,
    ) -> Result<Response<Body>, Refusal> {
        let passage = Passage::admit(&self.gate, &target).await?;
        let gate = self.gate.clone();
        tokio::spawn(async move {
            if let Some(client) = hyper::upgrade::on(request).await.or_log("start a tunnel") {
                passage
                    .carry(gate, Box::new(TokioIo::new(client)), target)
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
