//! The private engine's socket, at both ends of the channel.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use cofferdam_wire::service::ENGINE_SOCKET;
use cofferdam_wire::{Channel, Environment, Stream, ToHost};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::Notify;

/// In the sandbox's own container. Returns the variables that lead programs to it.
pub(super) fn offer(channel: Channel, mount_points: &[PathBuf]) -> io::Result<Environment> {
    fs_err::create_dir_all("/run")?;
    if super::unmounted("/run".as_ref(), mount_points).is_none() {
        return Err(io::Error::other(format!(
            "a mount is in the way of {ENGINE_SOCKET}"
        )));
    }
    let listener = crate::callback::listen(ENGINE_SOCKET.as_ref())?;
    tokio::spawn(async move {
        loop {
            let Ok((mut client, _)) = listener.accept().await else {
                // Out of descriptors, until some connection closes.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let Ok(mut stream) = channel.open(&ToHost::Engine).await else {
                return;
            };
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut stream).await },
            );
        }
    });
    let variables = [
        ("DOCKER_HOST", format!("unix://{ENGINE_SOCKET}")),
        // In a container it would look for published ports at the bridge's gateway.
        ("TESTCONTAINERS_HOST_OVERRIDE", "localhost".into()),
        // Python's heeds that only in this mode.
        ("TESTCONTAINERS_CONNECTION_MODE", "docker_host".into()),
        // That would pull an image, only to stop what ends with the sandbox anyway.
        ("TESTCONTAINERS_RYUK_DISABLED", "true".into()),
    ];
    Ok(variables
        .map(|(name, value)| (name.into(), value.into()))
        .into())
}

/// In the engine's container. Any request may publish a port, so each causes a `stir`.
pub(super) async fn connect(stream: Stream, stir: &Notify) -> io::Result<()> {
    let (mut from_engine, mut to_engine) = UnixStream::connect(ENGINE_SOCKET).await?.into_split();
    let (mut from_client, mut to_client) = tokio::io::split(stream);
    let requests = async {
        let mut buffer = vec![0; 32 << 10];
        while let count @ 1.. = from_client.read(&mut buffer).await? {
            stir.notify_one();
            to_engine.write_all(&buffer[..count]).await?;
        }
        to_engine.shutdown().await
    };
    let answers = async {
        tokio::io::copy(&mut from_engine, &mut to_client).await?;
        to_client.shutdown().await
    };
    tokio::try_join!(requests, answers).map(drop)
}
