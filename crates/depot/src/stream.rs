//! Readers and writers that hash, count and decompress.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use ring::digest::{Context, SHA256};
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

pub(crate) const BUFFER: usize = 128 << 10;

pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", cofferdam_store::digest(bytes, 64))
}

/// Hashes and counts what is written through it.
pub(crate) struct Hashed<W> {
    inner: W,
    hash: Context,
    pub(crate) size: u64,
}

impl<W> Hashed<W> {
    pub(crate) fn new(inner: W) -> Self {
        Self {
            inner,
            hash: Context::new(&SHA256),
            size: 0,
        }
    }

    pub(crate) fn finish(self) -> (W, String) {
        (
            self.inner,
            format!("sha256:{}", hex::encode(self.hash.finish())),
        )
    }
}

impl<W: Write> Write for Hashed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        self.hash.update(&bytes[..count]);
        self.size += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// Tells the size of each read.
pub(crate) struct Counted<R, F>(pub(crate) R, pub(crate) F);

impl<R: Read, F: FnMut(u64)> Read for Counted<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1(count as u64);
        Ok(count)
    }
}

/// A stretch of a file that other threads read too.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) file: Arc<File>,
    pub(crate) start: u64,
    pub(crate) size: u64,
}

impl Read for Part {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(self.size.try_into().unwrap_or(usize::MAX));
        let count = self.file.read_at(&mut buffer[..most], self.start)?;
        self.start += count as u64;
        self.size -= count as u64;
        Ok(count)
    }
}

/// It goes by the first bytes, since media types are often wrong, and old archives have none.
pub(crate) fn decompressed<'a>(mut source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    (&mut source).take(6).read_to_end(&mut start)?;
    let whole = BufReader::with_capacity(BUFFER, io::Cursor::new(start.clone()).chain(source));
    Ok(match start[..] {
        [0x1f, 0x8b, 8, ..] => Box::new(MultiGzDecoder::new(whole)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Box::new(Zstd {
            source: whole,
            frame: FrameDecoder::new(),
        }),
        [0xfd, b'7', b'z', b'X', b'Z', 0] | [b'B', b'Z', b'h', _, b'1', b'A'] => {
            return Err(io::Error::other(
                "only gzip and zstd are read, and this is xz or bzip2",
            ));
        }
        _ => Box::new(whole),
    })
}

/// Reads any number of frames, as `zstd:chunked` writes them. The decoder refuses a window of over
/// 128 MiB.
struct Zstd<R> {
    source: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let one = BlockDecodingStrategy::UptoBlocks(1);
                self.frame
                    .decode_blocks(&mut self.source, one)
                    .map_err(io::Error::other)?;
            } else if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.next_frame()?;
            }
        }
        self.frame.read(buffer)
    }
}

impl<R: BufRead> Zstd<R> {
    fn next_frame(&mut self) -> io::Result<()> {
        match self.frame.reset(&mut self.source) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => io::copy(&mut (&mut self.source).take(length.into()), &mut io::sink()).map(drop),
            outcome => outcome.map_err(io::Error::other),
        }
    }
}
