//! Loopback listeners whose connections go to the broker.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use cofferdam_wire::{Channel, Environment, Network, ToHost};
use tokio::net::{TcpListener, TcpStream};

/// Starts the listeners, and returns the variables that point programs at the proxy.
pub(crate) async fn start(network: Network, channel: &Channel) -> io::Result<Environment> {
    for port in network.host_ports {
        let purpose = || ToHost::Direct { host: "localhost".into(), port };
        forward(TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?, purpose(), channel);
        // An engine may have IPv6 switched off.
        if let Ok(listener) = TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
            forward(listener, purpose(), channel);
        }
    }
    let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", proxy.local_addr()?);
    forward(proxy, ToHost::Proxy, channel);

    let variables =
        [("http_proxy", url.as_str()), ("https_proxy", &url), ("no_proxy", "localhost,127.0.0.1,::1")];
    Ok(variables
        .into_iter()
        .flat_map(|(name, value)| [(name.to_owned(), value.into()), (name.to_uppercase(), value.into())])
        .collect())
}

fn forward(listener: TcpListener, purpose: ToHost, channel: &Channel) {
    let (channel, purpose) = (channel.clone(), Arc::new(purpose));
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((connection, _)) => {
                    drop(tokio::spawn(relay(connection, purpose.clone(), channel.clone())))
                }
                // Out of descriptors, until some connection closes.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    });
}

async fn relay(mut connection: TcpStream, purpose: Arc<ToHost>, channel: Channel) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut stream = channel.open(purpose.as_ref()).await?;
    tokio::io::copy_bidirectional(&mut connection, &mut stream).await.map(drop)
}
