//! Judges a target. Before it refuses one, it learns where the package sources keep their files.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use cofferdam_diagnostic::log::OrLog;
use hyper::Request;
use hyper::header::{ACCEPT, USER_AGENT};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::exchange::{Exchange, read_up_to, whole};
use crate::gate::Gate;
use crate::host::Target;
use crate::policy::Grant;
use crate::pool::Origin;
use crate::refusal::Refusal;
use crate::source::Address;
use crate::{credentials, leads};

const DEADLINE: Duration = Duration::from_secs(3);
/// A source that gave no answer is not asked again sooner.
const REST: Duration = Duration::from_secs(20);
const MAX_PAGE: usize = 4 << 20;

pub(super) async fn judge(gate: &Arc<Gate>, target: &Target) -> Result<Grant, Refusal> {
    match gate.judge(target) {
        Err(Refusal::NotAllowed) => {
            read_signposts(gate).await;
            gate.judge(target)
        }
        judged => judged,
    }
}

/// The broker asks for itself, since a tool with a cache or a lockfile goes straight to the files.
async fn read_signposts(gate: &Arc<Gate>) {
    let (done, last) = &mut *gate.signposts.lock().await;
    if last.is_some_and(|last| last.elapsed() < REST) {
        return;
    }
    let mut asked = JoinSet::new();
    for address in gate.policy().sources.iter().filter_map(leads::signpost) {
        if !done.contains(&address) {
            let page = timeout(DEADLINE, fetch(gate.clone(), address.clone()));
            asked.spawn(async move { (address, page.await) });
        }
    }
    for (address, page) in asked.join_all().await {
        if let Some(page) = page
            .ok()
            .and_then(|it| it.or_log("ask a source for its files"))
        {
            gate.leads.read_signpost(&String::from_utf8_lossy(&page));
            done.push(address);
        }
    }
    *last = Some(Instant::now());
}

async fn fetch(gate: Arc<Gate>, Address { target, tls, path }: Address) -> Result<Bytes, Refusal> {
    let request = Request::get(path).header(ACCEPT, "text/html, */*;q=0.1");
    let request = request.header(USER_AGENT, "cofferdam").body(());
    let (mut head, ()) = request.map_err(Refusal::unreachable)?.into_parts();
    let reader = gate.readers_for(&target).next();
    if let Some(own) = reader.filter(|_| tls || target.host.is_local()) {
        credentials::lend(&mut head, own)?;
    }
    let (exchange, origin) = (Exchange::new(gate), Origin { target, tls });
    let response = exchange.once(&origin, head, whole(Bytes::new())).await?;
    match response.status() {
        status if status.is_success() => read_up_to(response.into_body(), MAX_PAGE).await,
        status if status.is_server_error() => Err(Refusal::Unreachable(status.to_string())),
        _ => Ok(Bytes::new()),
    }
}
