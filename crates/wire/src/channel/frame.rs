//! A frame's header: its kind, its stream, and a count of bytes.

use std::io;

pub(super) const MAX_BODY: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Open,
    /// `count` bytes follow.
    Data,
    /// The sender has room for `count` more bytes.
    Credit,
    /// The sender will write no more, but still reads.
    Finish,
    /// The sender has let go of the stream.
    Close,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Header {
    pub(super) kind: Kind,
    pub(super) stream: u64,
    pub(super) count: usize,
}

pub(super) fn breach(what: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("the channel's peer {what}"),
    )
}

impl Header {
    pub(super) const LENGTH: usize = 12;

    pub(super) fn encode(self, out: &mut Vec<u8>) {
        let [.., high, middle, low] = self.count.to_be_bytes();
        out.extend([self.kind as u8, high, middle, low]);
        out.extend(self.stream.to_be_bytes());
    }

    pub(super) fn decode(
        [kind, high, middle, low, stream @ ..]: [u8; Self::LENGTH],
    ) -> io::Result<Self> {
        let kinds = [
            Kind::Open,
            Kind::Data,
            Kind::Credit,
            Kind::Finish,
            Kind::Close,
        ];
        let header = Self {
            kind: *kinds
                .get(usize::from(kind))
                .ok_or_else(|| breach("sent an unknown frame"))?,
            stream: u64::from_be_bytes(stream),
            count: u32::from_be_bytes([0, high, middle, low]) as usize,
        };
        if header.body_length() > MAX_BODY {
            return Err(breach("sent an oversized frame"));
        }
        Ok(header)
    }

    pub(super) fn body_length(self) -> usize {
        if self.kind == Kind::Data {
            self.count
        } else {
            0
        }
    }
}
