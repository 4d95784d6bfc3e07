//! What the two ends say. Each request but `Put` is answered by replies, of which `End` is the last.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::listing::{Form, Kind, Name, Stamp};

pub const LONGEST_REQUEST: usize = 256 << 20;
pub const LONGEST_REPLY: usize = 16 << 10;
const CHUNK: usize = 64 << 10;
/// In place of a chunk's length.
const BROKEN: u32 = u32::MAX;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub top: PathBuf,
    pub form: Form,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Asks what the storage is marked with, and may mark it anew.
    Mark(Option<String>),
    /// Asks what has changed since this connection's last listing. A git dir's changes come with
    /// their content, so that they are of one moment.
    List {
        place: Place,
        unentered: Vec<Name>,
    },
    Get {
        place: Place,
        names: Vec<Name>,
    },
    /// Removes the locks and drafts that a git which was killed has left.
    Unlock(Place),
    /// The place of the `Put`s that follow.
    Enter(Place),
    /// Content follows, unless there is no `kind`, which removes it.
    Put {
        name: Name,
        kind: Option<Kind>,
        only_if: Option<Option<Stamp>>,
    },
    /// Asks how the `Put`s went. Those that met another file than was expected get no reply.
    Leave,
    /// An `End` follows at once, and whenever something has changed in one of these.
    Watch(Vec<Place>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Mark(String),
    Entry {
        name: Name,
        stamp: Option<Stamp>,
        has_content: bool,
    },
    Fault {
        name: Name,
        why: String,
    },
    End,
}

pub fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    send_chunk(to, &body)
}

pub fn receive<T: DeserializeOwned>(from: &mut impl Read, longest: usize) -> io::Result<T> {
    let length = receive_length(from)?;
    postcard::from_bytes(&receive_chunk(from, length, longest)?).map_err(io::Error::other)
}

/// The outer error is the connection's, and the inner one is `content`'s.
pub fn send_content(
    to: &mut impl Write,
    mut content: impl Read,
    mut seen: impl FnMut(&[u8]),
) -> io::Result<io::Result<()>> {
    let mut chunk = Vec::with_capacity(CHUNK);
    loop {
        chunk.clear();
        if let Err(error) = content.by_ref().take(CHUNK as u64).read_to_end(&mut chunk) {
            return to.write_all(&BROKEN.to_be_bytes()).map(|()| Err(error));
        }
        seen(&chunk);
        send_chunk(to, &chunk)?;
        if chunk.len() < CHUNK {
            return Ok(Ok(()));
        }
    }
}

/// It reads to the end even if `keep` fails. That, and the sender's failure, is the inner error.
pub fn receive_content(
    from: &mut impl Read,
    mut keep: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<io::Result<()>> {
    let mut kept = Ok(());
    loop {
        let chunk = match receive_length(from)? {
            BROKEN => return Ok(Err(io::Error::other("it could not be read to its end"))),
            length => receive_chunk(from, length, CHUNK)?,
        };
        kept = kept.and_then(|()| keep(&chunk));
        if chunk.len() < CHUNK {
            return Ok(kept);
        }
    }
}

fn send_chunk(to: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
    to.write_all(&length.to_be_bytes())?;
    to.write_all(bytes)
}

fn receive_length(from: &mut impl Read) -> io::Result<u32> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    Ok(u32::from_be_bytes(length))
}

fn receive_chunk(from: &mut impl Read, length: u32, longest: usize) -> io::Result<Vec<u8>> {
    if length as usize > longest {
        return Err(io::Error::other(format!(
            "a message of {length} bytes is over the limit of {longest}"
        )));
    }
    let mut bytes = vec![0; length as usize];
    from.read_exact(&mut bytes)?;
    Ok(bytes)
}
