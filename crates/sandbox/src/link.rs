//! Runs a short command of the supervisor's own inside the sandbox.

use std::io;
use std::time::Duration;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Channel, Event, Job, Stdio, Stream, ToGuest};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const DEADLINE: Duration = Duration::from_secs(30);
const OUTPUT_LIMIT: u64 = 4 << 20;

/// The sandbox controls all of this, so none of it is to be trusted.
pub(crate) struct Captured {
    pub(crate) status: u8,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
}

/// A program that the image lacks gives [`io::ErrorKind::NotFound`].
pub(crate) async fn capture(channel: &Channel, job: Job, input: &[u8]) -> io::Result<Captured> {
    tokio::time::timeout(DEADLINE, run(channel, job, input)).await?
}

async fn run(channel: &Channel, job: Job, input: &[u8]) -> io::Result<Captured> {
    let mut events = channel.open(&ToGuest::Start(job)).await?;
    let process = match message::receive(&mut events, Author::Sandbox).await? {
        Event::Started { process } => process,
        Event::NotStarted(cofferdam_wire::NotStarted::NotFound) => return Err(io::ErrorKind::NotFound.into()),
        event => return Err(io::Error::other(format!("the command did not start: {event:?}"))),
    };
    let open = async |which| channel.open(&ToGuest::Stdio { process, which }).await;
    let (mut stdin, stdout, stderr) =
        (open(Stdio::In).await?, open(Stdio::Out).await?, open(Stdio::Err).await?);
    let feed = async move {
        // A command need not read its input.
        let _ = stdin.write_all(input).await;
        stdin.shutdown().await
    };
    let ((), stdout, stderr) = tokio::try_join!(feed, collect(stdout), collect(stderr))?;
    loop {
        if let Event::Exited { status } = message::receive(&mut events, Author::Sandbox).await? {
            return Ok(Captured { status, stdout, stderr });
        }
    }
}

async fn collect(stream: Stream) -> io::Result<Vec<u8>> {
    let (mut limited, mut bytes) = (stream.take(OUTPUT_LIMIT), Vec::new());
    limited.read_to_end(&mut bytes).await?;
    if limited.limit() == 0 { Err(io::Error::other("the command printed too much")) } else { Ok(bytes) }
}
