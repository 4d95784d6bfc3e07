//! Ports of the sandbox that appear on the host's loopback.

use std::io;
use std::net::Ipv4Addr;
use std::num::NonZeroU16;
use std::str::FromStr;
use std::time::Duration;

use cofferdam_broker::{Host, Rule};
use cofferdam_wire::{Channel, NetworkCall, ToGuest};
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};

use super::NetworkError;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "Written", into = "String")]
pub struct Publish {
    pub port: u16,
    pub host_port: u16,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "a port to publish is PORT or \"HOSTPORT:PORT\"")]
enum Written {
    Number(i64),
    Text(String),
}

impl FromStr for Publish {
    type Err = NetworkError;

    fn from_str(text: &str) -> Result<Self, NetworkError> {
        let (outside, inside) = text.split_once(':').unwrap_or((text, text));
        match (outside.parse::<NonZeroU16>(), inside.parse::<NonZeroU16>()) {
            (Ok(outside), Ok(inside)) => Ok(Self { port: inside.get(), host_port: outside.get() }),
            _ => Err(NetworkError::BadPublish { text: text.to_owned() }),
        }
    }
}

impl TryFrom<Written> for Publish {
    type Error = NetworkError;

    fn try_from(written: Written) -> Result<Self, NetworkError> {
        match written {
            Written::Number(port) => port.to_string().parse(),
            Written::Text(text) => text.parse(),
        }
    }
}

impl From<Publish> for String {
    fn from(Publish { port, host_port }: Publish) -> Self {
        format!("{host_port}:{port}")
    }
}

/// A port inside that led to the host, and from there back inside, would loop.
pub(super) fn check_free(published: &[Publish], rule: &Rule) -> Result<(), NetworkError> {
    let local = rule.port().filter(|_| rule.host().is_some_and(Host::is_local));
    let clash = published.iter().find(|publish| Some(publish.port) == local);
    clash.map_or(Ok(()), |publish| Err(NetworkError::PortTwice { port: publish.port }))
}

/// Returns the port as it was published, which is a free one if the wanted one is not to be had.
pub(super) async fn listen(wanted: Publish) -> io::Result<(Publish, TcpListener)> {
    let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, wanted.host_port)).await {
        Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?,
        Ok(listener) => listener,
    };
    Ok((Publish { host_port: listener.local_addr()?.port(), ..wanted }, listener))
}

pub(super) async fn forward(listener: TcpListener, port: u16, channel: Channel) {
    loop {
        match listener.accept().await {
            Ok((connection, _)) => drop(tokio::spawn(relay(connection, port, channel.clone()))),
            // Out of descriptors, until some connection closes.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn relay(mut connection: TcpStream, port: u16, channel: Channel) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut stream = channel.open(&ToGuest::Network(NetworkCall::Connect { port })).await?;
    tokio::io::copy_bidirectional(&mut connection, &mut stream).await.map(drop)
}
