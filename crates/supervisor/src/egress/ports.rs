//! Carries connections from the host's loopback to a published port.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use cofferdam_wire::{Channel, NetworkCall, ToGuest};
use tokio::net::{TcpListener, TcpStream};

use crate::plan::Publish;

/// Returns the port as it was published: the `earlier` one, the wanted one, or else any that is free.
pub(super) async fn listen(
    wanted: Publish,
    earlier: Option<u16>,
) -> io::Result<(Publish, TcpListener)> {
    let ports = earlier.into_iter().chain([wanted.host_port, 0]);
    let places = Vec::from_iter(ports.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port))));
    let listener = TcpListener::bind(places.as_slice()).await?;
    Ok((
        Publish {
            host_port: listener.local_addr()?.port(),
            ..wanted
        },
        listener,
    ))
}

pub(super) async fn forward(listener: TcpListener, port: u16, channel: Channel) {
    loop {
        match listener.accept().await {
            Ok((connection, _)) => drop(tokio::spawn(carry(connection, port, channel.clone()))),
            // Out of descriptors, until some connection closes.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn carry(mut connection: TcpStream, port: u16, channel: Channel) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut stream = channel
        .open(&ToGuest::Network(NetworkCall::Connect { port }))
        .await?;
    tokio::io::copy_bidirectional(&mut connection, &mut stream)
        .await
        .map(drop)
}
