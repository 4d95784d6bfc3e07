//! Gets the answer to one request, over a kept connection or a new one.

use std::sync::Arc;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body as _, Bytes, Incoming};
use hyper::client::conn::http1::Builder;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, Version};
use hyper_util::rt::TokioIo;

use crate::gate::{Gate, in_time};
use crate::pool::{Body, Connection, Origin, Pool};
use crate::refusal::Refusal;
use crate::upstream::Cargo;

/// It bounds a request's head, and what is buffered of a body.
pub(super) const MAX_BUFFER: u32 = 64 << 10;

/// Serves one client.
pub(super) struct Exchange {
    gate: Arc<Gate>,
    /// For requests that cannot share a connection. It is kept while the client keeps its own.
    own: Arc<Pool>,
}

impl Exchange {
    pub(super) fn new(gate: Arc<Gate>) -> Self {
        Self {
            gate,
            own: Pool::new(1, None),
        }
    }

    /// For a request of the broker's own.
    pub(super) async fn once(
        self,
        origin: &Origin,
        head: Parts,
        body: Body,
    ) -> Result<Response<Incoming>, Refusal> {
        let broke = || Refusal::Unreachable("the connection broke".into());
        self.send(origin, head, body).await?.ok_or_else(broke)
    }

    /// `None` if a kept connection broke. The client then decides whether to try again, as it would
    /// alone.
    pub(super) async fn send(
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

pub(super) fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into())
        .map_err(|never| match never {})
        .boxed()
}

pub(super) async fn read_up_to(body: Incoming, limit: usize) -> Result<Bytes, Refusal> {
    let all = Limited::new(body, limit).collect().await;
    all.map(|all| all.to_bytes())
        .map_err(|_| Refusal::BadRequest("a body is too large, or broke off"))
}
