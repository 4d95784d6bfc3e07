//! A message is a big-endian `u32` length, and that many bytes of JSON.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Who wrote a message, which decides how long it may be.
#[derive(Debug, Clone, Copy)]
pub enum Author {
    /// Its messages hold whole command lines and files.
    Host,
    Sandbox,
}

impl Author {
    fn check(self, header: [u8; 4]) -> io::Result<usize> {
        let limit = match self {
            Self::Host => 64 << 20,
            Self::Sandbox => 16 << 10,
        };
        match u32::from_be_bytes(header) as usize {
            length if length <= limit => Ok(length),
            length => Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!("a message of {length} bytes is over the limit of {limit}"),
            )),
        }
    }
}

fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let body = serde_json::to_vec(message)?;
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    Ok([&length.to_be_bytes(), body.as_slice()].concat())
}

pub async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    stream.write_all(&encode(message)?).await
}

/// Not cancel-safe: a call that is dropped may have taken part of a message.
pub async fn receive<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
    author: Author,
) -> io::Result<T> {
    let mut header = [0; 4];
    stream.read_exact(&mut header).await?;
    let mut body = vec![0; author.check(header)?];
    stream.read_exact(&mut body).await?;
    Ok(serde_json::from_slice(&body)?)
}

pub fn send_blocking(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&encode(message)?)
}

pub fn receive_blocking<T: DeserializeOwned>(
    mut stream: impl Read,
    author: Author,
) -> io::Result<T> {
    let mut header = [0; 4];
    stream.read_exact(&mut header)?;
    let mut body = vec![0; author.check(header)?];
    stream.read_exact(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sandbox_gets_a_lower_limit_than_the_host() {
        let long = encode(&"x".repeat(20_000)).unwrap();
        assert_eq!(
            receive_blocking::<String>(long.as_slice(), Author::Host)
                .unwrap()
                .len(),
            20_000
        );
        let refusal = receive_blocking::<String>(long.as_slice(), Author::Sandbox).unwrap_err();
        assert!(refusal.to_string().contains("over the limit"));
    }
}
