//! Lets a client's pipelined reads be under way together, as they would be without the broker.
//!
//! hyper takes up a request only when the last is answered, which would cost apt a round trip for
//! each package. So each simple read is served as a connection of its own, and the answers are
//! joined in order. This only finds where such a request ends: hyper still parses each.

use std::io::{self, Cursor};
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, WriteHalf};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinSet;

use crate::dial::{Io, Pending};

/// How many of one client's requests are under way at once.
const DEPTH: usize = 10;
/// No more is read ahead, and a longer head is not simple.
const MAX_HEAD: usize = 16 << 10;
const BUFFER: usize = 64 << 10;
/// These bring a body, or may change the connection.
const NOT_SIMPLE: [&str; 5] = [
    "authorization",
    "content-length",
    "expect",
    "transfer-encoding",
    "upgrade",
];

/// Brings the way to the client once the earlier answers are sent.
type Turn = oneshot::Receiver<WriteHalf<Io>>;

#[derive(Debug, PartialEq, Eq)]
enum Next {
    Incomplete,
    Simple { length: usize },
    Other,
}

fn classify(bytes: &[u8]) -> Next {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut head = httparse::Request::new(&mut headers);
    let length = match head.parse(bytes) {
        Ok(httparse::Status::Complete(length)) => length,
        Ok(httparse::Status::Partial) if bytes.len() < MAX_HEAD => return Next::Incomplete,
        _ => return Next::Other,
    };
    let is_simple = |header: &httparse::Header<'_>| {
        if header.name.eq_ignore_ascii_case("connection") {
            header.value.eq_ignore_ascii_case(b"keep-alive")
        } else {
            !NOT_SIMPLE
                .iter()
                .any(|name| header.name.eq_ignore_ascii_case(name))
        }
    };
    if head.method == Some("GET") && head.version == Some(1) && head.headers.iter().all(is_simple) {
        Next::Simple { length }
    } else {
        Next::Other
    }
}

/// Serves simple reads. At the first other request it returns the connection, with that unread.
///
/// `serve_one` answers a connection that brings one request. Each that runs ahead of its turn
/// takes one of the `spare` permits, which all clients share.
pub(super) async fn serve_reads(
    client: Io,
    spare: &Arc<Semaphore>,
    serve_one: impl Fn(DuplexStream) -> Pending<io::Result<()>>,
) -> io::Result<Option<Io>> {
    let (mut reader, writer) = tokio::io::split(client);
    let (first, mut turn) = oneshot::channel();
    first.send(writer).map_err(|_| io::ErrorKind::BrokenPipe)?;
    let (mut unread, mut under_way) = (Vec::with_capacity(2048), JoinSet::new());
    loop {
        match classify(&unread) {
            Next::Other if under_way.is_empty() => {
                let writer = turn.await.map_err(io::Error::other)?;
                return Ok(Some(Box::new(tokio::io::join(
                    Cursor::new(unread).chain(reader),
                    writer,
                ))));
            }
            Next::Simple { length } if under_way.len() < DEPTH => {
                let permit = if under_way.is_empty() {
                    None
                } else {
                    spare.clone().try_acquire_owned().ok()
                };
                if permit.is_some() || under_way.is_empty() {
                    let (pass, next) = oneshot::channel();
                    let (near, far) = tokio::io::duplex(BUFFER);
                    let relayed = relay(
                        unread.drain(..length).collect(),
                        near,
                        std::mem::replace(&mut turn, next),
                    );
                    let served = serve_one(far);
                    under_way.spawn(async move {
                        let _permit = permit;
                        let (served, writer) = tokio::join!(served, relayed);
                        // After an answer that broke off, the client could not find the next.
                        served?;
                        pass.send(writer?)
                            .map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe))
                    });
                    continue;
                }
            }
            _ => {}
        }
        tokio::select! {
            Some(answered) = under_way.join_next() => answered??,
            count = reader.read_buf(&mut unread), if unread.len() < MAX_HEAD => {
                if count? == 0 {
                    return Ok(None);
                }
            }
        }
    }
}

async fn relay(
    request: Vec<u8>,
    mut server: DuplexStream,
    turn: Turn,
) -> io::Result<WriteHalf<Io>> {
    server.write_all(&request).await?;
    server.shutdown().await?;
    let mut client = turn.await.map_err(io::Error::other)?;
    let mut buffer = Vec::with_capacity(BUFFER);
    while server.read_buf(&mut buffer).await? > 0 {
        client.write_all(&buffer).await?;
        client.flush().await?;
        buffer.clear();
    }
    Ok(client)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_read_with_no_body_on_a_lasting_connection_is_simple() {
        let simple = "GET / HTTP/1.1\r\nConnection: Keep-Alive\r\n\r\n";
        assert_eq!(
            classify(format!("{simple}GET").as_bytes()),
            Next::Simple {
                length: simple.len()
            }
        );
        assert_eq!(classify(&simple.as_bytes()[..20]), Next::Incomplete);
        let others = [
            simple.replace("GET", "POST"),
            simple.replace("1.1", "1.0"),
            simple.replace("Keep-Alive", "keep-alive, close"),
            simple.replace("Connection", "Transfer-Encoding"),
            simple.replace("Connection", "content-LENGTH"),
            simple.replace("Connection", "Content-Length "),
            format!("GET /{}", "a".repeat(MAX_HEAD)),
        ];
        for other in others {
            assert_eq!(classify(other.as_bytes()), Next::Other, "{other}");
        }
    }
}
