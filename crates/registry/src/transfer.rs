//! Network calls with deadlines, a few retries and a cap on size.

use std::time::{Duration, Instant};

use cofferdam_diagnostic::log;
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, ClientBuilder, Response, Url};

use crate::digest;
use crate::error::Fault;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const USER_AGENT: &str = concat!("cofferdam/", env!("CARGO_PKG_VERSION"));
pub(crate) const DOWNLOAD: Limit = Limit {
    what: "it",
    mebibytes: 100,
};
const NEEDS_TLS: &str = "a download's URL must use https, except on localhost";
pub(crate) const DEADLINE: Duration = Duration::from_secs(300);
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];

/// Runs `attempt` to its end, and again if the server could not be reached. It gives up by
/// `deadline`.
pub(crate) fn with_retries<T>(
    deadline: Option<Instant>,
    attempt: impl AsyncFn() -> Result<T, Fault>,
) -> Result<T, Fault> {
    with_retries_for(DEADLINE, deadline, attempt)
}

/// As [`with_retries`], for what may take as long as `most`.
pub(crate) fn with_retries_for<T>(
    most: Duration,
    deadline: Option<Instant>,
    attempt: impl AsyncFn() -> Result<T, Fault>,
) -> Result<T, Fault> {
    let attempts = async {
        for pause in PAUSES {
            match attempt().await {
                Err(fault @ Fault::Unreachable(_)) => {
                    tracing::debug!("{fault}; trying again");
                    tokio::time::sleep(pause).await;
                }
                outcome => return outcome,
            }
        }
        attempt().await
    };
    let limit = deadline.map_or(most, |end| {
        most.min(end.saturating_duration_since(Instant::now()))
    });
    once(limit, attempts)
}

pub(crate) fn once<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    // An error means that it is installed already.
    #[allow(
        deprecated,
        reason = "ring is the one provider that this workspace builds"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async { tokio::time::timeout(limit, work).await });
    // A name lookup cannot be cancelled.
    runtime.shutdown_background();
    outcome.map_err(|_| {
        Fault::Unreachable(format!("no result in {:.0} s", limit.as_secs_f32()).into())
    })?
}

/// The most that is read of one answer.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) what: &'static str,
    pub(crate) mebibytes: u64,
}

impl Limit {
    pub(crate) fn check(self, bytes: u64) -> Result<(), Fault> {
        let Self { what, mebibytes } = self;
        if bytes > mebibytes << 20 {
            return Err(Fault::Invalid(format!(
                "{what} is larger than {mebibytes} MiB"
            )));
        }
        Ok(())
    }
}

pub(crate) fn check_size(bytes: u64) -> Result<(), Fault> {
    DOWNLOAD.check(bytes)
}

pub(crate) fn check_digest(bytes: &[u8], expected: &str) -> Result<(), Fault> {
    match digest(bytes) {
        actual if actual == expected => Ok(()),
        actual => Err(Fault::Digest {
            expected: expected.to_owned(),
            actual,
        }),
    }
}

/// Of a failure only the status is read.
pub(crate) async fn body(mut response: Response, limit: Limit) -> Result<Vec<u8>, Fault> {
    // The rest of the URL may carry a token.
    let (host, status) = (
        response.url().host_str().unwrap_or_default(),
        response.status(),
    );
    tracing::debug!("{host} answers {status}");
    if !status.is_success() {
        return Err(Fault::from_status(status.as_u16()));
    }
    limit.check(response.content_length().unwrap_or(0))?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        limit.check(bytes.len() as u64)?;
    }
    Ok(bytes)
}

/// Only this machine is spoken to without TLS. `host` may have a port.
pub(crate) fn is_local(host: &str) -> bool {
    matches!(host.split(':').next(), Some("localhost" | "127.0.0.1"))
}

fn is_local_url(url: &Url) -> bool {
    url.host_str().is_some_and(is_local)
}

pub(crate) fn checked_url(text: &str) -> Result<Url, Fault> {
    let url = Url::parse(text).map_err(|error| Fault::Invalid(error.to_string()))?;
    if url.scheme() != "https" && !is_local_url(&url) {
        return Err(Fault::Invalid(NEEDS_TLS.into()));
    }
    Ok(url)
}

pub(crate) fn client() -> Result<Client, Fault> {
    Ok(builder().read_timeout(STALL_TIMEOUT).build()?)
}

/// The wait for an answer includes the upload, so it cannot be held to the time of a stall.
pub(crate) fn upload_client() -> Result<Client, Fault> {
    Ok(builder().build()?)
}

fn builder() -> ClientBuilder {
    let redirects = |next: Attempt<'_>| {
        let stays_local = is_local_url(next.url()) && next.previous().iter().all(is_local_url);
        if next.url().scheme() == "https" || stays_local {
            Policy::default().redirect(next)
        } else {
            next.error(NEEDS_TLS)
        }
    };
    Client::builder()
        .user_agent(USER_AGENT)
        .redirect(Policy::custom(redirects))
        .connect_timeout(CONNECT_TIMEOUT)
}

pub(crate) fn download(url: &str, deadline: Option<Instant>) -> Result<Vec<u8>, Fault> {
    let _timed = log::step("downloading a Feature");
    let url = checked_url(url)?;
    with_retries(deadline, async || {
        body(client()?.get(url.clone()).send().await?, DOWNLOAD).await
    })
}
