//! The sandbox's end of the network: a proxy port, a name server, and the authorities to trust.

mod dns;
mod java;
mod link;
mod listeners;
mod trust;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};

use cofferdam_wire::{Channel, Environment, NetworkCall, Setup, Stream, message};
use rustix::thread::CapabilitySet;
use tokio::net::{TcpStream, UdpSocket};

pub(crate) use self::listeners::Listeners;

/// Returns the variables that point programs at the proxy and the authorities.
pub(crate) async fn start(
    setup: &Setup,
    channel: &Channel,
) -> io::Result<(Listeners, Environment)> {
    let listeners = Listeners::new(channel.clone(), setup.network.sources.clone());
    if !setup.network.brokered {
        return Ok((listeners, Environment::new()));
    }
    if setup.borrows_net_admin {
        // Without it a few programs think less of the network, and all still works.
        let _ = link::add();
        crate::privileges::give_up(CapabilitySet::NET_ADMIN)?;
    }
    for route in &setup.network.routes {
        listeners.open(route.clone())?;
    }
    tokio::spawn(serve_names(
        UdpSocket::bind((Ipv4Addr::LOCALHOST, 53)).await?,
        listeners.clone(),
    ));
    if let Some(path) = unmounted("/etc/resolv.conf".as_ref(), &setup.mount_points) {
        fs_err::write(path, "nameserver 127.0.0.1\n")?;
    }

    let url = format!("http://{}", listeners.open_proxy()?);
    // Not every program reads a range.
    let own = format!(
        "localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8,{},{}",
        link::ADDRESS,
        own_name()
    );
    let variables = [
        ("http_proxy", url.as_str()),
        ("https_proxy", &url),
        ("no_proxy", &own),
    ];
    let mut env = trust::install(&setup.network.certificates, &setup.mount_points)?;
    for (name, value) in variables {
        env.extend([
            (name.to_owned(), value.into()),
            (name.to_uppercase(), value.into()),
        ]);
    }
    // Behind a proxy, npm 9 and pnpm shake hands anew for each package.
    let unproxied = [&[own], &setup.network.sources[..]].concat().join(",");
    env.insert("npm_config_noproxy".into(), unproxied.into());
    Ok((listeners, env))
}

/// The file's real path, unless it is on a mount, where a change would reach the host.
fn unmounted(path: &Path, mount_points: &[PathBuf]) -> Option<PathBuf> {
    let real = match path.symlink_metadata() {
        Ok(_) => path.canonicalize().ok()?,
        Err(_) => path.parent()?.canonicalize().ok()?.join(path.file_name()?),
    };
    let holds = |point: &PathBuf| real.starts_with(point.canonicalize().as_ref().unwrap_or(point));
    (!mount_points.iter().any(holds)).then_some(real)
}

fn own_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname");
    name.unwrap_or_default().trim().to_owned()
}

/// No question leaves the sandbox: each name gets a loopback address that stands for it.
async fn serve_names(socket: UdpSocket, listeners: Listeners) {
    let own_name = own_name();
    let address_of = |name: &str| match name.rsplit('.').next() {
        top if name == own_name || top == Some("localhost") => Some(Ipv4Addr::LOCALHOST),
        // No server has such a name, unless the user knows of one.
        top if (top == Some("invalid") || top == Some(name)) && !listeners.has_route(name) => None,
        _ => Some(listeners.stand_in(name)),
    };
    let mut packet = [0; 512];
    loop {
        if let Ok((length, asker)) = socket.recv_from(&mut packet).await
            && let Some(answer) = dns::answer(&packet[..length], address_of)
        {
            // An asker that gets no answer asks again.
            let _ = socket.send_to(&answer, asker).await;
        }
    }
}

pub(crate) async fn answer(
    call: NetworkCall,
    mut stream: Stream,
    listeners: Option<&Listeners>,
) -> io::Result<()> {
    match call {
        NetworkCall::Open(route) => {
            let opened = match listeners {
                Some(listeners) => listeners.open(route).map_err(|error| error.to_string()),
                None => Ok(()),
            };
            message::send(&mut stream, &opened).await
        }
        NetworkCall::Connect { port } => {
            let server = match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
                Err(_) => TcpStream::connect((Ipv6Addr::LOCALHOST, port)).await,
                connected => connected,
            };
            listeners::relay(server?, stream).await
        }
    }
}
