//! Loopback listeners whose connections go to the broker.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cofferdam_wire::{Channel, Route, Stream, ToHost};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

/// Beyond this, the name that was looked up longest ago loses its listeners.
const MAX_NAMES: usize = 256;
/// Stand-ins come from 127.64.0.0/10.
const FIRST_STAND_IN: u32 = Ipv4Addr::new(127, 64, 0, 0).to_bits();
const STAND_INS: u32 = 1 << 22;
/// Connections beyond the channel's limit wait here. It is the most that Linux gives by default.
const BACKLOG: u32 = 4096;
const BUFFER: usize = 32 << 10;

#[derive(Clone)]
pub(crate) struct Listeners {
    channel: Channel,
    sources: Arc<[String]>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    routes: Vec<Route>,
    names: VecDeque<StandIn>,
    issued: u32,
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
    pub(super) fn new(channel: Channel, sources: Vec<String>) -> Self {
        Self {
            channel,
            sources: sources.into(),
            state: Arc::default(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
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
            let v4 = listen((Ipv4Addr::LOCALHOST, port).into()).map_err(|error| {
                io::Error::other(format!("cannot listen on port {port} inside: {error}"))
            })?;
            // An engine may have IPv6 switched off.
            for listener in [v4]
                .into_iter()
                .chain(listen((Ipv6Addr::LOCALHOST, port).into()))
            {
                let purpose = ToHost::Direct {
                    host: "localhost".into(),
                    port,
                };
                tokio::spawn(accept(listener, purpose, self.channel.clone()));
            }
        }
        routes.push(route);
        for name in names {
            name.listen(routes, &self.channel);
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
        } = &mut *self.lock();
        let known = names
            .iter()
            .position(|known| known.name == name)
            .and_then(|index| names.remove(index));
        let mut stand_in = known.unwrap_or_else(|| {
            *issued = *issued % (STAND_INS - 2) + 1;
            let address = Ipv4Addr::from_bits(FIRST_STAND_IN + *issued);
            StandIn {
                name: name.to_owned(),
                address,
                is_source: self.sources.iter().any(|source| source == name),
                ports: Vec::new(),
                accepting: JoinSet::new(),
            }
        });
        stand_in.listen(routes, &self.channel);
        let address = stand_in.address;
        names.push_front(stand_in);
        names.truncate(MAX_NAMES);
        address
    }
}

impl StandIn {
    /// A port is left out while a server inside has it on every address.
    fn listen(&mut self, routes: &[Route], channel: &Channel) {
        for route in routes {
            if let Route::Named { hosts, port } = route
                && hosts
                    .strip_prefix('*')
                    .map_or(*hosts == self.name, |suffix| self.name.ends_with(suffix))
                && !(self.is_source && hosts == "*" && *port == 80)
                && !self.ports.contains(port)
                && let Ok(listener) = listen((self.address, *port).into())
            {
                self.ports.push(*port);
                let purpose = ToHost::Direct {
                    host: self.name.clone(),
                    port: *port,
                };
                self.accepting
                    .spawn(accept(listener, purpose, channel.clone()));
            }
        }
    }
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
