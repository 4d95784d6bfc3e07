//! Sends a request on to its host, and streams the response back.

use std::sync::Arc;

use cofferdam_diagnostic::log::OrLog;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use tokio::sync::Mutex;

use super::{Body, MAX_BUFFER, whole};
use crate::mask::{Mask, Masked};
use crate::push::{self, Push};
use crate::refusal::Refusal;
use crate::upstream::Cargo;
use crate::{Broker, Target, credentials, tunnel};

/// These describe one connection, and are not passed on.
const HOP_HEADERS: [&str; 10] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Whether a header routes or frames a request.
pub(crate) fn is_structural(name: &HeaderName) -> bool {
    HOP_HEADERS.contains(&name.as_str()) || [header::HOST, header::CONTENT_LENGTH].contains(name)
}

/// It keeps one upstream connection for as long as the client keeps its own.
pub(super) struct Forwarder {
    broker: Arc<Broker>,
    kept: Mutex<Option<Upstream>>,
}

struct Upstream {
    target: Target,
    tls: bool,
    sender: SendRequest<Body>,
    proxy: Option<Option<HeaderValue>>,
}

impl Forwarder {
    pub(super) fn new(broker: Arc<Broker>) -> Self {
        Self {
            broker,
            kept: Mutex::default(),
        }
    }

    /// `None` if a kept connection broke. The client then decides whether to try again, as it would
    /// alone.
    pub(super) async fn send(
        &self,
        request: Request<Incoming>,
        target: &Target,
        tls: bool,
    ) -> Result<Option<Response<Body>>, Refusal> {
        self.broker.policy().judge(target)?;
        let (mut head, body) = request.into_parts();
        let upgrade = head.extensions.remove::<OnUpgrade>();
        let upgrade = upgrade.filter(|_| is_websocket(&head.headers));
        strip_hop_headers(&mut head.headers, upgrade.is_some());

        let secrets = self.broker.secrets_for(target);
        if !secrets.is_empty() && !tls && !target.host.is_local() {
            return Err(Refusal::PlainHttp);
        }
        let mask = if secrets.is_empty() {
            None
        } else {
            Some(credentials::swap(&mut head, &secrets)?)
        };
        let body = if mask.is_some() && push::is_push(&head) {
            let (push, body) = Push::read(&head, body).await?;
            let own = if push.is_empty() {
                Vec::new()
            } else {
                self.broker.owner.branches(push.creating()).await
            };
            match push.objection(&own) {
                Some(why) => return Ok(Some(self.reject(target, &push, body.boxed(), why).await)),
                None => body.boxed(),
            }
        } else {
            body.boxed()
        };

        let mut kept = self.kept.lock().await;
        let mut reusable = kept
            .take()
            .filter(|upstream| upstream.target == *target && upstream.tls == tls);
        if let Some(upstream) = &mut reusable
            && upstream.sender.ready().await.is_err()
        {
            reusable = None;
        }
        let reused = reusable.is_some();
        let upstream = kept.insert(match reusable {
            Some(upstream) => upstream,
            None => self.connect(target, tls).await?,
        });
        upstream.address(&mut head)?;
        match upstream
            .sender
            .send_request(Request::from_parts(head, body))
            .await
        {
            Ok(response) => pass_back(response, upgrade, mask).map(Some),
            Err(_) if reused => Ok(None),
            Err(error) => Err(Refusal::unreachable(error)),
        }
    }

    async fn connect(&self, target: &Target, tls: bool) -> Result<Upstream, Refusal> {
        let link = self
            .broker
            .open(target, if tls { Cargo::Https } else { Cargo::Http })
            .await?;
        let handshake = Builder::new()
            .max_buf_size(MAX_BUFFER)
            .preserve_header_case(true)
            .handshake(TokioIo::new(link.io));
        let (sender, connection) = handshake.await.map_err(Refusal::unreachable)?;
        tokio::spawn(connection.with_upgrades());
        Ok(Upstream {
            target: target.clone(),
            tls,
            sender,
            proxy: link.proxy,
        })
    }

    async fn reject(
        &self,
        target: &Target,
        push: &Push,
        mut pack: Body,
        why: String,
    ) -> Response<Body> {
        let mut response = Response::new(whole(push.rejection(&why)));
        let kind = HeaderValue::from_static("application/x-git-receive-pack-result");
        response.headers_mut().insert(header::CONTENT_TYPE, kind);
        self.broker.refuse(Some(target), &Refusal::Push(why));
        // Git reads no answer until it has sent the whole pack.
        while let Some(Ok(_)) = pack.frame().await {}
        response
    }
}

impl Upstream {
    /// Names the host that was judged, whatever the client wrote.
    fn address(&self, head: &mut Parts) -> Result<(), Refusal> {
        const BAD_URL: Refusal = Refusal::BadRequest("its URL is malformed");
        let authority = self.target.authority(self.tls);
        let query = head
            .uri
            .query()
            .map(|query| format!("?{query}"))
            .unwrap_or_default();
        let origin = if self.proxy.is_some() {
            format!("http://{authority}")
        } else {
            String::new()
        };
        let path = Some(head.uri.path())
            .filter(|path| path.starts_with('/'))
            .ok_or(BAD_URL)?;
        head.uri = format!("{origin}{path}{query}")
            .parse()
            .map_err(|_| BAD_URL)?;
        head.version = Version::HTTP_11;
        head.headers
            .insert(header::HOST, authority.try_into().map_err(|_| BAD_URL)?);
        head.headers.extend(
            self.proxy
                .clone()
                .flatten()
                .map(|login| (header::PROXY_AUTHORIZATION, login)),
        );
        Ok(())
    }
}

fn pass_back(
    mut response: Response<Incoming>,
    upgrade: Option<OnUpgrade>,
    mask: Option<Mask>,
) -> Result<Response<Body>, Refusal> {
    let switches = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    if switches {
        let client =
            upgrade.ok_or_else(|| Refusal::Unreachable("it switched protocols unasked".into()))?;
        let (server, mask) = (hyper::upgrade::on(&mut response), mask.clone());
        tokio::spawn(async move {
            if let Ok((client, server)) = tokio::try_join!(client, server) {
                let (client, server) = (
                    Box::new(TokioIo::new(client)),
                    Box::new(TokioIo::new(server)),
                );
                tunnel::masked(client, server, mask)
                    .await
                    .or_log("carry a WebSocket to its end");
            }
        });
    }
    *response.version_mut() = Version::HTTP_11;
    strip_hop_headers(response.headers_mut(), switches);
    let Some(mask) = mask else {
        return Ok(response.map(BodyExt::boxed));
    };
    mask.headers(response.headers_mut());
    response.extensions_mut().remove::<ReasonPhrase>();
    Ok(response.map(|body| {
        Masked {
            body: Some(body),
            mask,
        }
        .boxed()
    }))
}

/// Any other upgrade, such as to HTTP/2, would carry requests that we do not see.
fn is_websocket(headers: &HeaderMap) -> bool {
    headers
        .get(header::UPGRADE)
        .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

fn strip_hop_headers(headers: &mut HeaderMap, websocket: bool) {
    let lists = headers
        .get_all(header::CONNECTION)
        .into_iter()
        .filter_map(|list| list.to_str().ok());
    let mut named: Vec<String> = lists
        .flat_map(|list| list.split(','))
        .map(|name| name.trim().into())
        .collect();
    // With both, the length is not the body's, and the next server might believe it.
    named.extend(
        headers
            .contains_key(header::TRANSFER_ENCODING)
            .then(|| "content-length".into()),
    );
    for name in named.iter().map(String::as_str).chain(HOP_HEADERS) {
        headers.remove(name);
    }
    if websocket {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
}
