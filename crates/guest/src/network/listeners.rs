//! Loopback listeners whose connections go to the broker.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cofferdam_wire::{Channel, Route, Stream, ToHost};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

use super::gateway::{self, Gateway};

/// Beyond this, the name that was looked up longest ago loses its listeners.
const MAX_NAMES: usize = 256;
const FIRST_STAND_IN: Ipv4Addr = Ipv4Addr::new(127, 64, 0, 0);
const STAND_INS: u32 = 1 << 16;
/// Connections beyond the channel's limit wait here. It is the most that Linux gives by default.
const BACKLOG: u32 = 4096;
const BUFFER: usize = 32 << 10;

#[derive(Clone)]
pub(crate) struct Listeners {
    channel: Channel,
    sources: Arc<[String]>,
    /// Where the stand-ins are, if not on the loopback.
    gateway: Option<Arc<Gateway>>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    routes: Vec<Route>,
    names: VecDeque<StandIn>,
    issued: u32,
    borrowed: BTreeMap<u16, JoinSet<()>>,
}

/// The loopback address that stands for one host name.
struct StandIn {
    name: String,
    address: Ipv4Addr,
    /// Every install looks such a name up, which must not take port 80 from a server inside.
    is_source: bool,
    ports: Vec<u16>,
    accepting: JoinSet<()>,
}

impl Listeners {
    pub(super) fn new(channel: Channel, sources: Vec<String>, gateway: Option<Gateway>) -> Self {
        Self {
            channel,
            sources: sources.into(),
            gateway: gateway.map(Arc::new),
            state: Arc::default(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a socket where the stand-ins are.
    pub(super) fn outside<T>(&self, make: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        match &self.gateway {
            Some(gateway) => gateway.within(make),
            None => make(),
        }
    }

    /// A port that a command has taken stays the command's.
    pub(super) fn borrow(&self, ports: &[u16]) {
        let borrowed = &mut self.lock().borrowed;
        borrowed.retain(|port, accepting| ports.contains(port) && !accepting.is_empty());
        for &port in ports {
            borrowed.entry(port).or_insert_with(|| {
                let listeners = listen_on_loopback(port).into_iter().flatten();
                let serve = |it| accept(it, ToHost::Borrowed { port }, self.channel.clone());
                listeners.map(serve).collect()
            });
        }
    }

    pub(super) fn open_proxy(&self) -> io::Result<SocketAddr> {
        let listener = listen((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = listener.local_addr();
        tokio::spawn(accept(listener, ToHost::Proxy, self.channel.clone()));
        address
    }

    pub(super) fn open(&self, route: Route) -> io::Result<()> {
        let State { routes, names, .. } = &mut *self.lock();
        if routes.contains(&route) {
            return Ok(());
        }
        if let Route::Local { port } = route {
            let listeners = listen_on_loopback(port).map_err(|error| {
                io::Error::other(format!("cannot listen on port {port} inside: {error}"))
            })?;
            for listener in listeners {
                let purpose = ToHost::Direct {
                    host: "localhost".into(),
                    port,
                };
                tokio::spawn(accept(listener, purpose, self.channel.clone()));
            }
        }
        routes.push(route);
        for name in names {
            name.listen(routes, self);
        }
        Ok(())
    }

    pub(super) fn has_route(&self, name: &str) -> bool {
        let names = |route: &Route| matches!(route, Route::Named { hosts, .. } if hosts == name);
        self.lock().routes.iter().any(names)
    }

    pub(super) fn stand_in(&self, name: &str) -> Ipv4Addr {
        let State {
            routes,
            names,
            issued,
            ..
        } = &mut *self.lock();
        let known = names
            .iter()
            .position(|known| known.name == name)
            .and_then(|index| names.remove(index));
        let mut stand_in = known.unwrap_or_else(|| {
            *issued = *issued % (STAND_INS - 2) + 1;
            let first = match self.gateway {
                Some(_) => gateway::STAND_INS,
                None => FIRST_STAND_IN,
            };
            let address = Ipv4Addr::from_bits(first.to_bits() + *issued);
            StandIn {
                name: name.to_owned(),
                address,
                is_source: self.sources.iter().any(|source| source == name),
                ports: Vec::new(),
                accepting: JoinSet::new(),
            }
        });
        stand_in.listen(routes, self);
        let address = stand_in.address;
        names.push_front(stand_in);
        names.truncate(MAX_NAMES);
        address
    }
}

impl StandIn {
    /// A port is left out while a server inside has it on every address.
    fn listen(&mut self, routes: &[Route], all: &Listeners) {
        for route in routes {
            if let Route::Named { hosts, port } = route
                && hosts
                    .strip_prefix('*')
                    .map_or(*hosts == self.name, |suffix| self.name.ends_with(suffix))
                && !(self.is_source && hosts == "*" && *port == 80)
                && !self.ports.contains(port)
                && let Ok(listener) = all.outside(|| listen((self.address, *port).into()))
            {
                self.ports.push(*port);
                let purpose = ToHost::Direct {
                    host: self.name.clone(),
                    port: *port,
                };
                self.accepting
                    .spawn(accept(listener, purpose, all.channel.clone()));
            }
        }
    }
}

fn listen_on_loopback(port: u16) -> io::Result<Vec<TcpListener>> {
    let mut all = vec![listen((Ipv4Addr::LOCALHOST, port).into())?];
    // An engine may have IPv6 switched off.
    all.extend(listen((Ipv6Addr::LOCALHOST, port).into()));
    Ok(all)
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn accept(listener: TcpListener, purpose: ToHost, channel: Channel) {
    loop {
        match listener.accept().await {
            // At the channel's limit this waits, and later connections stay in the kernel's queue.
            Ok((connection, _)) => match channel.open(&purpose).await {
                // A relay that fails closes both ends, which is all that they need to know.
                Ok(stream) => drop(tokio::spawn(relay(connection, stream))),
                Err(_) => return,
            },
            // Out of descriptors, until some connection closes.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

pub(super) async fn relay(mut connection: TcpStream, mut stream: Stream) -> io::Result<()> {
    connection.set_nodelay(true)?;
    tokio::io::copy_bidirectional_with_sizes(&mut connection, &mut stream, BUFFER, BUFFER)
        .await
        .map(drop)
}
