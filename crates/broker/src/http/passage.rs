//! Takes an allowed connection on: as a tunnel, or by reading its requests.

use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Entrance, Protocol, serve};
use crate::dial::Io;
use crate::gate::Gate;
use crate::host::{HTTP, Host, Target};
use crate::refusal::Refusal;
use crate::tunnel;
use crate::upstream::Cargo;

pub(crate) enum Passage {
    Tunnel(Io),
    /// Its requests are read, and sent on one by one.
    Inspected,
}

impl Passage {
    pub(crate) async fn admit(gate: &Gate, target: &Target) -> Result<Self, Refusal> {
        // On port 80 the Host header picks the site, so it must be seen.
        if gate.intercepts(target) || (target.port == HTTP && !target.host.is_local()) {
            return gate.policy().judge(target).map(|_| Self::Inspected);
        }
        Ok(Self::Tunnel(gate.open(target, Cargo::Bytes).await?.io))
    }

    pub(crate) async fn carry(self, gate: Arc<Gate>, client: Io, target: Target) {
        let carried = match self {
            Self::Tunnel(server) => {
                tunnel::checked(client, server, |name| may_ask_for(&gate, &target, name)).await
            }
            Self::Inspected => inspect(gate.clone(), client, target.clone()).await,
        };
        if let Err(refusal) = carried {
            gate.refuse(Some(&target), &refusal);
        }
    }
}

/// One address can serve many sites, so the name in a tunnel's handshake must be allowed too.
fn may_ask_for(gate: &Gate, target: &Target, name: &Host) -> bool {
    let asked = Target {
        host: name.clone(),
        port: target.port,
    };
    target.host.is_local() || (gate.policy().judge(&asked).is_ok() && !gate.intercepts(&asked))
}

async fn inspect(gate: Arc<Gate>, client: Io, target: Target) -> Result<(), Refusal> {
    let mut client = BufReader::new(client);
    let tls = client
        .fill_buf()
        .await
        .is_ok_and(|first| first.first() == Some(&tunnel::HANDSHAKE));
    if !tls {
        serve(
            gate,
            Box::new(client),
            Entrance::Fixed { target, tls },
            Protocol::Http1,
        )
        .await;
        return Ok(());
    }
    let identity = gate.identity.as_ref().filter(|_| gate.intercepts(&target));
    let identity = identity.ok_or(Refusal::BadRequest("port 80 carries only plain HTTP"))?;
    let (secured, http2) = identity.accept(client).await.map_err(|error| {
        tracing::debug!("a client's handshake for {target} failed: {error}");
        Refusal::BadRequest(
            "the TLS handshake failed; the program may not trust the sandbox's authority",
        )
    })?;
    let asked = secured.get_ref().1.server_name();
    if !asked.is_none_or(|name| name.parse().is_ok_and(|host| target.host.is(&host))) {
        return Err(Refusal::NameMismatch);
    }
    let protocol = if http2.is_some() {
        Protocol::Http2
    } else {
        Protocol::Http1
    };
    serve(
        gate,
        Box::new(secured),
        Entrance::Fixed { target, tls },
        protocol,
    )
    .await;
    Ok(())
}
