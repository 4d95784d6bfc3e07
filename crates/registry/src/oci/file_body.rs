//! A request's body that is too large for memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

const CHUNK: u64 = 256 << 10;

pub(super) fn of(file: &File) -> io::Result<reqwest::Body> {
    Ok(reqwest::Body::wrap(FileBody {
        file: file.try_clone()?,
        sent: 0,
        size: file.metadata()?.len(),
    }))
}

struct FileBody {
    file: File,
    sent: u64,
    size: u64,
}

impl Body for FileBody {
    type Data = Bytes;
    type Error = io::Error;

    /// It may block, since each transfer has a runtime of its own.
    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut chunk = vec![0; (self.size - self.sent).min(CHUNK) as usize];
        if chunk.is_empty() {
            return Poll::Ready(None);
        }
        self.file.read_exact_at(&mut chunk, self.sent)?;
        self.sent += chunk.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(chunk.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.size - self.sent)
    }
}
