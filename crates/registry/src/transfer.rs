//! Network calls with deadlines, a few retries and a cap on size.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt};
use reqwest::Url;
use reqwest::redirect::Policy;

use crate::error::Fault;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const USER_AGENT: &str = concat!("cofferdam/", env!("CARGO_PKG_VERSION"));
pub(crate) const MAX_DOWNLOAD_BYTES: usize = 100 << 20;
const DEADLINE: Duration = Duration::from_secs(300);
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];

/// Runs `attempt` to its end, and again if the server could not be reached. It gives up by `deadline`.
pub(crate) fn with_retries<T>(
    deadline: Option<Instant>,
    attempt: impl AsyncFn() -> Result<T, Fault>,
) -> Result<T, Fault> {
    // An error means that it is installed already.
    #[allow(deprecated, reason = "ring is the one provider that this workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let attempts = async {
        for pause in PAUSES {
            match attempt().await {
                Err(Fault::Unreachable(_)) => tokio::time::sleep(pause).await,
                outcome => return outcome,
            }
        }
        attempt().await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let limit = deadline.map_or(DEADLINE, |end| DEADLINE.min(end.saturating_duration_since(Instant::now())));
    let outcome = runtime.block_on(async { tokio::time::timeout(limit, attempts).await });
    // A name lookup cannot be cancelled.
    runtime.shutdown_background();
    outcome.map_err(|_| Fault::Unreachable(format!("no result in {:.0} s", limit.as_secs_f32())))?
}

pub(crate) async fn collect<B: AsRef<[u8]>, E>(
    body: impl Stream<Item = Result<B, E>>,
    fault: impl Fn(E) -> Fault,
) -> Result<Vec<u8>, Fault> {
    let (mut body, mut bytes) = (pin!(body), Vec::new());
    while let Some(chunk) = body.next().await {
        bytes.extend_from_slice(chunk.map_err(&fault)?.as_ref());
        check_size(bytes.len() as u64)?;
    }
    Ok(bytes)
}

pub(crate) fn check_size(bytes: u64) -> Result<(), Fault> {
    if bytes > MAX_DOWNLOAD_BYTES as u64 {
        return Err(Fault::Invalid(format!("it is larger than {} MiB", MAX_DOWNLOAD_BYTES >> 20)));
    }
    Ok(())
}

/// Only this machine is spoken to without TLS.
pub(crate) fn is_loopback(host: &str) -> bool {
    matches!(host, "localhost" | "127.0.0.1")
}

pub(crate) fn download(url: &str, deadline: Option<Instant>) -> Result<Vec<u8>, Fault> {
    const NEEDS_TLS: &str = "a tarball's URL must use https, except on localhost";
    let url = Url::parse(url).map_err(|error| Fault::Invalid(error.to_string()))?;
    let is_local = |url: &Url| url.host_str().is_some_and(is_loopback);
    if url.scheme() != "https" && !is_local(&url) {
        return Err(Fault::Invalid(NEEDS_TLS.into()));
    }
    let redirects = move |next: reqwest::redirect::Attempt<'_>| {
        if next.url().scheme() == "https" || (is_local(next.url()) && next.previous().iter().all(is_local)) {
            Policy::default().redirect(next)
        } else {
            next.error(NEEDS_TLS)
        }
    };
    with_retries(deadline, async || {
        let client = reqwest::Client::builder().user_agent(USER_AGENT).redirect(Policy::custom(redirects));
        let client = client.connect_timeout(CONNECT_TIMEOUT).read_timeout(STALL_TIMEOUT).build()?;
        let response = client.get(url.clone()).send().await?;
        if !response.status().is_success() {
            return Err(Fault::from_status(response.status().as_u16()));
        }
        check_size(response.content_length().unwrap_or(0))?;
        collect(response.bytes_stream(), Fault::from).await
    })
}
