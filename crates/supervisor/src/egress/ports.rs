//! Carries connections from the host's loopback to a published port.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use cofferdam_wire::{Channel, NetworkCall, ToGuest};
use tokio::net::{TcpListener, TcpStream};

use crate::plan::Publish;

/// Returns the port as it was published, which is a free one if the wanted one is not to be had.
pub(super) async fn listen(wanted: Publish) -> io::Result<(Publish, TcpListener)> {
    let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, wanted.host_port)).await {
        Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?,
        Ok(listener) => listener,
    };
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
