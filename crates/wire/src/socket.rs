//! A unix socket whose owner is woken for room only after a write has found none.
//!
//! Otherwise each read by the peer wakes it, which doubles the switches for a small message.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;
use tokio::net::unix::pipe::{Receiver, Sender};

pub struct Writer {
    socket: UnixStream,
    /// The same socket, while it is full.
    watched: Option<Sender>,
}

pub fn split(socket: tokio::net::UnixStream) -> io::Result<(Receiver, Writer)> {
    let socket = socket.into_std()?;
    let reader = Receiver::from_owned_fd_unchecked(socket.try_clone()?.into())?;
    Ok((
        reader,
        Writer {
            socket,
            watched: None,
        },
    ))
}

impl AsyncWrite for Writer {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            if let Some(watched) = &mut self.watched {
                let written = ready!(Pin::new(watched).poll_write(cx, data));
                self.watched = None;
                return Poll::Ready(written);
            }
            match self.socket.write(data) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.watched = Some(Sender::from_owned_fd_unchecked(
                        self.socket.try_clone()?.into(),
                    )?);
                }
                written => return Poll::Ready(written),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.socket.shutdown(Shutdown::Write))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    #[tokio::test]
    async fn more_than_the_socket_holds_arrives_whole() {
        let (near, far) = tokio::net::UnixStream::pair().unwrap();
        let ((_, mut writer), (mut reader, _kept)) =
            (super::split(near).unwrap(), super::split(far).unwrap());
        let (sent, mut got) = (Vec::from_iter((0..=250).cycle().take(4 << 20)), Vec::new());
        let send = async {
            writer.write_all(&sent).await?;
            writer.shutdown().await
        };
        tokio::try_join!(send, reader.read_to_end(&mut got)).unwrap();
        assert!(got == sent);
    }
}
