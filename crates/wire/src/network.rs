//! What the guest is told about the network.

use serde::{Deserialize, Serialize};

use crate::service::Peers;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Network {
    /// Without a broker the container has the engine's network, which the guest leaves alone.
    pub brokered: bool,
    pub routes: Vec<Route>,
    /// The names of the package sources that use TLS.
    pub sources: Vec<String>,
    /// Authorities for programs to trust, beside the image's. Each is PEM.
    pub certificates: Vec<String>,
    /// `None` in a sandbox with no services.
    pub peers: Option<Peers>,
    /// Whether the socket of the sandbox's private engine is to appear.
    pub has_engine: bool,
}

/// A port on which the guest takes connections for some hosts. The broker still judges each one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    /// A port of the host's loopback, which appears on the sandbox's own.
    Local { port: u16 },
    /// `hosts` is a name, `*.DOMAIN` or `*`.
    Named { hosts: String, port: u16 },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum NetworkCall {
    /// The answer is a `Result<(), String>`.
    Open(Route),
    /// The bytes of a connection to this port of the sandbox's loopback follow.
    Connect { port: u16 },
    /// The bytes of a connection to the private engine's socket follow.
    Engine,
    /// The frames of the link follow, both ways.
    Frames,
    /// A `Vec<u16>` follows whenever the ports that commands listen on have changed.
    WatchPorts,
    /// From now on, these ports of the loopback lead to other containers. An empty answer follows.
    Borrow(Vec<u16>),
}
