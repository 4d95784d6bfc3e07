//! Carries bytes both ways until both have ended. There is no timeout.

use std::io;

use rustls::server::Acceptor;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::mask::Mask;
use crate::refusal::Refusal;
use crate::{Host, Io};

const BUFFER: usize = 32 << 10;
const MAX_HELLO: usize = 32 << 10;
/// The first byte of a TLS connection.
pub(crate) const HANDSHAKE: u8 = 0x16;

/// If the client starts TLS, `check` first judges the server name that it asks for.
pub(crate) async fn checked(
    client: Io,
    server: Io,
    check: impl Fn(&Host) -> bool,
) -> Result<(), Refusal> {
    let (mut from_client, to_client) = tokio::io::split(client);
    let (from_server, mut to_server) = tokio::io::split(server);
    let upward = async {
        let opening = read_opening(&mut from_client, check).await?;
        to_server.write_all(&opening).await?;
        to_server.flush().await?;
        drop(opening);
        pump(from_client, to_server, None).await
    };
    // In some protocols the server speaks first, so this direction does not wait.
    let ended = tokio::try_join!(upward, pump(from_server, to_client, None));
    ended
        .err()
        .and_then(|error| error.downcast::<Refusal>().ok())
        .map_or(Ok(()), Err)
}

pub(crate) async fn masked(client: Io, server: Io, mask: Option<Mask>) -> io::Result<()> {
    let (from_client, to_client) = tokio::io::split(client);
    let (from_server, to_server) = tokio::io::split(server);
    tokio::try_join!(
        pump(from_client, to_server, None),
        pump(from_server, to_client, mask)
    )
    .map(drop)
}

/// The client's first bytes, which hold the whole ClientHello if they start one.
async fn read_opening(
    client: &mut (impl AsyncRead + Unpin),
    check: impl Fn(&Host) -> bool,
) -> io::Result<Vec<u8>> {
    let unreadable = || {
        io::Error::other(Refusal::BadRequest(
            "its TLS handshake is malformed or too long",
        ))
    };
    let (mut opening, mut acceptor, mut fed) = (Vec::with_capacity(2048), Acceptor::default(), 0);
    loop {
        if client.read_buf(&mut opening).await? == 0 || opening[0] != HANDSHAKE {
            return Ok(opening);
        }
        while fed < opening.len() {
            fed += acceptor
                .read_tls(&mut &opening[fed..])
                .map_err(|_| unreadable())?;
            if let Some(accepted) = acceptor.accept().map_err(|_| unreadable())? {
                let hello = accepted.client_hello();
                let passes = hello
                    .server_name()
                    .is_none_or(|name| name.parse().is_ok_and(|host| check(&host)));
                return if passes {
                    Ok(opening)
                } else {
                    Err(io::Error::other(Refusal::NameMismatch))
                };
            }
        }
        if opening.len() > MAX_HELLO {
            return Err(unreadable());
        }
    }
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut mask: Option<Mask>,
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(BUFFER);
    while from.read_buf(&mut buffer).await? > 0 {
        match &mut mask {
            Some(mask) => to.write_all(&mask.push(&buffer)).await?,
            None => to.write_all(&buffer).await?,
        }
        to.flush().await?;
        buffer.clear();
    }
    to.write_all(&mask.as_mut().map(Mask::finish).unwrap_or_default())
        .await?;
    to.shutdown().await
}
