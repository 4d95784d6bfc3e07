//! What can go wrong around the broker: with ports, and with a running sandbox's rules.

use cofferdam_diagnostic::Diagnose;

#[derive(Debug, thiserror::Error)]
pub enum NetworkError {
    #[error("{text:?} is not a port to publish")]
    BadPublish { text: String },
    #[error("port {port} inside cannot be both published and the host's localhost:{port}")]
    PortTwice { port: u16 },
    #[error("cannot open the port: {why}")]
    Port { why: String },
    #[error("with --net direct there is no broker to keep {name} on the host")]
    SecretWithoutBroker { name: String },
    #[error("the sandbox {name} is not running")]
    NotRunning { name: crate::Name },
}

impl Diagnose for NetworkError {
    fn code(&self) -> &'static str {
        match self {
            Self::BadPublish { .. } => "bad_publish",
            Self::PortTwice { .. } | Self::SecretWithoutBroker { .. } => "network_conflict",
            Self::Port { .. } => "port_unavailable",
            Self::NotRunning { .. } => "sandbox_not_running",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::BadPublish { .. } => {
                "write --publish PORT or --publish HOSTPORT:PORT, from 1 to 65535".into()
            }
            Self::PortTwice { .. } => "move one of the two servers to another port".into(),
            Self::Port { .. } => "stop the server that has that port, and try again".into(),
            Self::SecretWithoutBroker { name } => format!("use another mode, or let it in with --env {name}"),
            Self::NotRunning { .. } => "start it with `cofferdam run --publish PORT …`".into(),
        }
    }
}
