//! Sends a request on to its host, and streams the response back.

use std::sync::Arc;

use cofferdam_diagnostic::log::OrLog;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Bytes, Incoming};
use hyper::client::conn::http1::Builder;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;

use super::{MAX_BUFFER, whole};
use crate::gate::{Gate, in_time};
use crate::headers::{is_websocket, strip_hop_headers};
use crate::mask::{Mask, Masked};
use crate::pool::{Body, Connection, Origin, Pool};
use crate::push::{self, Push};
use crate::refusal::Refusal;
use crate::upstream::Cargo;
use crate::{Target, credentials, tunnel};

/// Serves one client.
pub(super) struct Forwarder {
    gate: Arc<Gate>,
    /// For requests that cannot share a connection. It is kept while the client keeps its own.
    own: Arc<Pool>,
}

impl Forwarder {
    pub(super) fn new(gate: Arc<Gate>) -> Self {
        Self {
            gate,
            own: Pool::new(1, None),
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
        self.gate.policy().judge(target)?;
        let (mut head, body) = request.into_parts();
        let upgrade = head.extensions.remove::<OnUpgrade>();
        let upgrade = upgrade.filter(|_| is_websocket(&head.headers));
        strip_hop_headers(&mut head.headers, upgrade.is_some());

        let secrets = self.gate.secrets_for(target);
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
                self.gate.owner.branches(push.creating()).await
            };
            match push.objection(&own) {
                Some(why) => return Ok(Some(self.reject(target, &push, body.boxed(), why).await)),
                None => body.boxed(),
            }
        } else {
            body.boxed()
        };

        match self
            .exchange(
                &Origin {
                    target: target.clone(),
                    tls,
                },
                head,
                body,
            )
            .await?
        {
            Some(response) => pass_back(response, upgrade, mask).map(Some),
            None => Ok(None),
        }
    }

    async fn exchange(
        &self,
        origin: &Origin,
        head: Parts,
        body: Body,
    ) -> Result<Option<Response<Incoming>>, Refusal> {
        // A client on a new connection expects no stale one behind it. So only a request that
        // we can send again may use what another client left.
        let again = (is_plain_read(&head) && body.is_end_stream()).then(|| head.clone());
        let kept = self.own.take_idle(origin);
        let pool = if again.is_some() && kept.is_none() {
            &self.gate.pool
        } else {
            &self.own
        };
        let mut connection = match kept {
            Some(connection) => connection,
            None => in_time(pool.take(origin, self.connect(origin))).await?,
        };
        let mut answered = ask(&mut connection, head, body).await?;
        if answered.is_err() && connection.is_used {
            let Some(head) = again else { return Ok(None) };
            connection = self.connect(origin).await?;
            answered = ask(&mut connection, head, whole(Bytes::new())).await?;
        }
        pool.give_back(connection);
        answered.map(Some).map_err(Refusal::unreachable)
    }

    async fn connect(&self, origin: &Origin) -> Result<Connection, Refusal> {
        let cargo = if origin.tls {
            Cargo::Https
        } else {
            Cargo::Http
        };
        let link = self.gate.open(&origin.target, cargo).await?;
        let handshake = Builder::new()
            .max_buf_size(MAX_BUFFER as usize)
            .preserve_header_case(true)
            .handshake(TokioIo::new(link.io));
        let (sender, driver) = handshake.await.map_err(Refusal::unreachable)?;
        // Its errors also reach the request that they end.
        tokio::spawn(driver.with_upgrades());
        Ok(Connection {
            origin: origin.clone(),
            sender,
            proxy: link.proxy,
            is_used: false,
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
        self.gate.refuse(Some(target), &Refusal::Push(why));
        // Git reads no answer until it has sent the whole pack.
        while let Some(Ok(_)) = pack.frame().await {}
        response
    }
}

/// Whether the request changes nothing: neither on the server, nor about its connection.
fn is_plain_read(head: &Parts) -> bool {
    // These schemes log in a whole connection.
    let is_for_connection = |login: &HeaderValue| {
        let scheme = login
            .as_bytes()
            .split(|&byte| byte == b' ')
            .next()
            .unwrap_or_default();
        scheme.eq_ignore_ascii_case(b"ntlm") || scheme.eq_ignore_ascii_case(b"negotiate")
    };
    [Method::GET, Method::HEAD].contains(&head.method)
        && !head.headers.contains_key(header::UPGRADE)
        && !head
            .headers
            .get_all(header::AUTHORIZATION)
            .iter()
            .any(is_for_connection)
}

/// Names the host that was judged, whatever the client wrote.
async fn ask(
    connection: &mut Connection,
    mut head: Parts,
    body: Body,
) -> Result<hyper::Result<Response<Incoming>>, Refusal> {
    const BAD_URL: Refusal = Refusal::BadRequest("its URL is malformed");
    let Connection {
        origin,
        sender,
        proxy,
        ..
    } = connection;
    let authority = origin.target.authority(origin.tls);
    let query = head
        .uri
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    let start = if proxy.is_some() {
        format!("http://{authority}")
    } else {
        String::new()
    };
    let path = Some(head.uri.path())
        .filter(|path| path.starts_with('/'))
        .ok_or(BAD_URL)?;
    head.uri = format!("{start}{path}{query}")
        .parse()
        .map_err(|_| BAD_URL)?;
    head.version = Version::HTTP_11;
    head.headers
        .insert(header::HOST, authority.try_into().map_err(|_| BAD_URL)?);
    head.headers.extend(
        proxy
            .clone()
            .flatten()
            .map(|login| (header::PROXY_AUTHORIZATION, login)),
    );
    Ok(sender.send_request(Request::from_parts(head, body)).await)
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
