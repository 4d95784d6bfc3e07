//! Takes an allowed connection on: as a tunnel, or by reading its requests.

use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Entrance, Protocol, admission, serve};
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
    pub(crate) async fn admit(gate: &Arc<Gate>, target: &Target) -> Result<Self, Refusal> {
        admission::judge(gate, target).await?;
        // On port 80 the Host header picks the site, so it must be seen.
        if gate.intercepts(target) || (target.port == HTTP && !target.host.is_local()) {
            return Ok(Self::Inspected);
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
    target.host.is_local() || !gate.intercepts(&asked)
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
    if !gate.intercepts(&target) {
        return Err(Refusal::BadRequest("port 80 carries only plain HTTP"));
    }
    let (secured, http2) = gate.authority.accept(client, &target.host).await?;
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
