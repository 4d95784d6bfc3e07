//! Streams over one connection, each with flow control and half-close, opened by either side.
//!
//! The peer is not trusted: whatever it sends costs a bounded amount of memory, and a breach of
//! the protocol ends the channel. yamux would serve, but that it never releases a writer whose
//! reader left after a half-close, and lets one-byte frames outgrow the window many times over.

mod frame;
mod state;
#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use serde::Serialize;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadBuf};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::AbortHandle;

use self::frame::Header;
use self::state::{MAX_STREAMS, State};
use crate::message;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Host,
    Guest,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Opens streams.
#[derive(Clone)]
pub struct Channel {
    shared: Shared,
    vacancies: Arc<Semaphore>,
}

/// The streams that the peer opens. Dropping this closes the connection.
pub struct Incoming {
    streams: mpsc::UnboundedReceiver<Stream>,
    shared: Shared,
    driver: AbortHandle,
}

pub struct Stream {
    id: u64,
    shared: Shared,
}

impl Channel {
    /// Drives the connection on a task of the current runtime.
    pub fn start(
        side: Side,
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> (Self, Incoming) {
        let shared = Shared(Arc::new(Mutex::new(State::new(side))));
        // The limit on streams bounds this queue.
        let (accepted, streams) = mpsc::unbounded_channel();
        let driven = shared.clone();
        let driver = tokio::spawn(async move {
            let ended = tokio::select! {
                ended = read_frames(reader, &driven, &accepted) => ended,
                ended = write_frames(writer, &driven) => ended,
            };
            if let Err(error) = ended {
                tracing::debug!("the channel has ended: {error}");
            }
            driven.lock().end();
        });
        let channel = Self {
            shared: shared.clone(),
            vacancies: Arc::new(Semaphore::new(MAX_STREAMS)),
        };
        (
            channel,
            Incoming {
                streams,
                shared,
                driver: driver.abort_handle(),
            },
        )
    }

    /// Lets the peer send far ahead on every later stream. Only a guest can afford that, since
    /// its peer is trusted.
    pub(crate) fn widen_all(&self) {
        self.shared.lock().is_wide = true;
    }

    /// Opens a stream, and sends its first message. At the limit, it waits for another to close.
    pub async fn open(&self, purpose: &impl Serialize) -> io::Result<Stream> {
        let vacancy = self
            .vacancies
            .clone()
            .acquire_owned()
            .await
            .map_err(io::Error::other)?;
        let id = self.shared.lock().open(vacancy)?;
        let mut stream = Stream {
            id,
            shared: self.shared.clone(),
        };
        message::send(&mut stream, purpose).await?;
        Ok(stream)
    }
}

impl Incoming {
    /// `None` once the connection has ended.
    pub async fn next(&mut self) -> Option<Stream> {
        self.streams.recv().await
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        self.driver.abort();
        self.shared.lock().end();
    }
}

async fn read_frames(
    reader: impl AsyncRead + Unpin,
    shared: &Shared,
    accepted: &mpsc::UnboundedSender<Stream>,
) -> io::Result<()> {
    let mut reader = BufReader::new(reader);
    let mut header = [0; Header::LENGTH];
    let mut body = Vec::new();
    loop {
        reader.read_exact(&mut header).await?;
        let header = Header::decode(header)?;
        body.resize(header.body_length(), 0);
        reader.read_exact(&mut body).await?;
        let opened = shared.lock().receive(header, &body)?;
        if let Some(id) = opened {
            // With nobody to accept it, it is dropped, which closes it.
            let _ = accepted.send(Stream {
                id,
                shared: shared.clone(),
            });
        }
    }
}

async fn write_frames(mut writer: impl AsyncWrite + Unpin, shared: &Shared) -> io::Result<()> {
    let mut batch = Vec::new();
    loop {
        poll_fn(|cx| shared.lock().poll_outbox(cx, &mut batch)).await;
        writer.write_all(&batch).await?;
        batch.clear();
    }
}

impl Stream {
    /// Lets the peer send far ahead, so that a long round trip does not slow it.
    pub fn widen(&self) {
        self.shared.lock().widen(self.id);
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.shared.lock().poll_read(self.id, cx, buf)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.shared.lock().poll_write(self.id, cx, data)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.shared.lock().finish(self.id);
        Poll::Ready(Ok(()))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.shared.lock().close(self.id);
    }
}
