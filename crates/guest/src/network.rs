//! The sandbox's end of the network: a proxy port, a name server, and the authorities to trust.

mod dns;
mod docker;
pub(crate) mod fence;
mod gateway;
mod java;
mod link;
mod listeners;
mod netlink;
mod ports;
mod trust;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};

use cofferdam_wire::service::{Part, SUBNET};
use cofferdam_wire::{Channel, Environment, NetworkCall, Setup, Stream, message};
use rustix::thread::CapabilitySet;
use tokio::net::{TcpStream, UdpSocket};
use tokio::sync::Notify;

use self::gateway::Gateway;
use self::link::Tap;
use self::listeners::Listeners;
pub(crate) use self::trust::{ADDING, BUNDLE, EXTRA, REPLACING};

/// Ends each of our lines in /etc/hosts.
const MARK: &str = "# cofferdam";

pub(crate) struct Network {
    listeners: Listeners,
    tap: Option<Tap>,
    /// Says that a port may be about to open.
    stir: Notify,
}

pub(crate) fn raise_loopback() -> io::Result<()> {
    netlink::Netlink::open()?.set_flags(netlink::LOOPBACK, netlink::UP)
}

/// The part that needs the container's root. Returns the variables that name the authorities.
pub(crate) fn write_files(setup: &Setup) -> io::Result<Environment> {
    let closed = match setup.is_rootless {
        true => &[PathBuf::from("/")][..],
        false => &setup.mount_points,
    };
    let place = |path: &str| unmounted(path.as_ref(), closed);
    if let Some((peers, path)) = setup.network.peers.as_ref().zip(place("/etc/hosts")) {
        let found = std::fs::read_to_string(&path).unwrap_or_default();
        let kept = found.lines().filter(|line| !line.ends_with(MARK));
        let ours = peers.names.iter();
        let ours = ours.map(|(name, address)| format!("{address} {name} {MARK}\n"));
        let lines = kept.map(|line| format!("{line}\n")).chain(ours);
        fs_err::write(path, String::from_iter(lines))?;
    }
    if !setup.network.brokered {
        return Ok(Environment::new());
    }
    if let Some(path) = place("/etc/resolv.conf") {
        let text = format!("nameserver {}\n", name_server(setup));
        crate::files::overwrite(&path, text.as_bytes(), 0)?;
    }
    trust::install(&setup.network.certificates, closed)
}

fn name_server(setup: &Setup) -> Ipv4Addr {
    match setup.part {
        Part::Engine => gateway::ADDRESS,
        Part::Main | Part::Service { .. } => Ipv4Addr::LOCALHOST,
    }
}

/// Also returns the variables that point programs at the proxy and the engine.
pub(crate) fn start(setup: &Setup, channel: &Channel) -> io::Result<(Network, Environment)> {
    let asked = &setup.network;
    let gateway = (setup.part == Part::Engine).then(Gateway::make);
    let listeners = Listeners::new(channel.clone(), asked.sources.clone(), gateway.transpose()?);
    let tap = add_link(setup)?;
    let mut env = Environment::new();
    if asked.has_engine {
        env.extend(docker::offer(channel.clone(), &setup.mount_points)?);
    }
    if asked.brokered {
        for route in &asked.routes {
            listeners.open(route.clone())?;
        }
        let socket = listeners.outside(|| std::net::UdpSocket::bind((name_server(setup), 53)))?;
        socket.set_nonblocking(true)?;
        let peers = asked.peers.iter().flat_map(|it| it.names.clone()).collect();
        tokio::spawn(serve_names(
            UdpSocket::from_std(socket)?,
            listeners.clone(),
            peers,
        ));
        env.extend(proxy_variables(&listeners, asked)?);
    }
    let stir = Notify::new();
    Ok((
        Network {
            listeners,
            tap,
            stir,
        },
        env,
    ))
}

fn add_link(setup: &Setup) -> io::Result<Option<Tap>> {
    let is_only_one = setup.network.brokered && setup.part != Part::Engine;
    // A pod has one of that name, which is down.
    let is_free = !Path::new("/sys/class/net/eth0").exists();
    let name = if is_only_one && is_free {
        "eth0"
    } else {
        "services"
    };
    let tap = setup
        .network
        .peers
        .as_ref()
        .map(|it| Tap::add(name, it.address));
    let unmade = |why| io::Error::other(format!("cannot make the link to the services: {why}"));
    let tap = tap.transpose().map_err(unmade)?;
    if tap.is_none() && is_only_one && !setup.borrowed.is_empty() {
        // Without it a few programs think less of the network, and all still works.
        let _ = link::add_dead_end();
    }
    let mut borrowed = setup
        .borrowed
        .iter()
        .filter_map(|it| CapabilitySet::from_name(it));
    borrowed.try_for_each(crate::privileges::give_up)?;
    Ok(tap)
}

fn proxy_variables(
    listeners: &Listeners,
    asked: &cofferdam_wire::Network,
) -> io::Result<Environment> {
    let url = format!("http://{}", listeners.open_proxy()?);
    // Not every program reads a range.
    let mut own = format!(
        "localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8,{},{}",
        link::ADDRESS,
        own_name()
    );
    if let Some(peers) = &asked.peers {
        let [a, b, c] = SUBNET;
        own += &format!(",{a}.{b}.{c}.0/24");
        own.extend(
            peers
                .names
                .iter()
                .map(|(name, address)| format!(",{name},{address}")),
        );
    }
    let mut env = Environment::new();
    for (name, value) in [
        ("http_proxy", &url),
        ("https_proxy", &url),
        ("no_proxy", &own),
    ] {
        env.extend([
            (name.to_owned(), value.into()),
            (name.to_uppercase(), value.into()),
        ]);
    }
    // Behind a proxy, npm 9 and pnpm shake hands anew for each package.
    let unproxied = [&[own], &asked.sources[..]].concat().join(",");
    env.insert("npm_config_noproxy".into(), unproxied.into());
    Ok(env)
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
async fn serve_names(socket: UdpSocket, listeners: Listeners, peers: Vec<(String, Ipv4Addr)>) {
    let own_name = own_name();
    let address_of = |name: &str| match name.rsplit('.').next() {
        _ if let Some((_, address)) = peers.iter().find(|it| it.0 == name) => Some(*address),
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
    network: Option<&Network>,
) -> io::Result<()> {
    match (call, network) {
        (NetworkCall::Engine, Some(it)) => docker::connect(stream, &it.stir).await,
        (NetworkCall::Frames, Some(Network { tap: Some(tap), .. })) => tap.carry(stream).await,
        (NetworkCall::WatchPorts, Some(it)) => ports::watch(stream, &it.stir).await,
        (NetworkCall::Borrow(ports), Some(it)) => {
            it.listeners.borrow(&ports);
            // The listeners that were let go close at their next turn.
            tokio::task::yield_now().await;
            message::send(&mut stream, &()).await
        }
        (NetworkCall::Open(route), _) => {
            let opened = match network {
                Some(it) => it.listeners.open(route).map_err(|error| error.to_string()),
                None => Ok(()),
            };
            message::send(&mut stream, &opened).await
        }
        (NetworkCall::Connect { port }, _) => {
            let server = match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
                Err(_) => TcpStream::connect((Ipv6Addr::LOCALHOST, port)).await,
                connected => connected,
            };
            listeners::relay(server?, stream).await
        }
        _ => Ok(()),
    }
}
