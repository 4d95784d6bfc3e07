//! One connection to the sandbox's end, whose every word is bounded.

use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use cofferdam_replica::Name;
use cofferdam_replica::protocol::{self, LONGEST_REPLY, Place, Reply, Request};

/// The sandbox's end may be stopped, or its connection cut. A later session takes the work up.
const SILENCE: Duration = Duration::from_secs(30);
const BUFFER: usize = 128 << 10;
const MAX_REPLIES: usize = 2_000_000;
/// Of all the names and reasons in one answer.
pub(crate) const MAX_NAMES: usize = 128 << 20;

pub(crate) struct Session {
    pub(crate) from: BufReader<UnixStream>,
    pub(crate) to: BufWriter<UnixStream>,
    /// The replies, and their bytes, since the last request.
    heard: (usize, usize),
}

impl Session {
    pub(crate) fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_read_timeout(Some(SILENCE))?;
        stream.set_write_timeout(Some(SILENCE))?;
        Ok(Self {
            from: BufReader::with_capacity(BUFFER, stream.try_clone()?),
            to: BufWriter::with_capacity(BUFFER, stream),
            heard: (0, 0),
        })
    }

    pub(crate) fn ask(&mut self, request: &Request) -> io::Result<()> {
        self.heard = (0, 0);
        protocol::send(&mut self.to, request)?;
        self.to.flush()
    }

    /// `None` at the answer's end.
    pub(crate) fn reply(&mut self) -> io::Result<Option<Reply>> {
        let reply = protocol::receive(&mut self.from, LONGEST_REPLY)?;
        let (name, why) = match &reply {
            Reply::End => return Ok(None),
            Reply::Mark(mark) => (None, mark.len()),
            Reply::Entry { name, .. } => (Some(name), 0),
            Reply::Fault { name, why } => (Some(name), why.len()),
        };
        self.heard = (
            self.heard.0 + 1,
            self.heard.1 + name.map_or(0, Name::len) + why,
        );
        if self.heard.0 > MAX_REPLIES || self.heard.1 > MAX_NAMES {
            return Err(too_many());
        }
        Ok(Some(reply))
    }

    /// Returns the mark that the storage had.
    pub(crate) fn mark(&mut self, new: Option<String>) -> io::Result<String> {
        self.ask(&Request::Mark(new))?;
        let mut old = String::new();
        while let Some(reply) = self.reply()? {
            if let Reply::Mark(mark) = reply {
                old = mark;
            }
        }
        Ok(old)
    }
}

pub(crate) fn too_many() -> io::Error {
    io::Error::other(format!(
        "the sandbox has over {MAX_REPLIES} files that git does not ignore, or too long names"
    ))
}

/// Tells when git or a relayed file has changed inside.
pub struct Watch(Session);

impl Watch {
    pub(crate) fn new(stream: UnixStream, places: Vec<Place>) -> io::Result<Self> {
        let mut session = Session::new(stream)?;
        session.from.get_ref().set_read_timeout(None)?;
        session.ask(&Request::Watch(places))?;
        Ok(Self(session))
    }

    pub fn changed(&mut self) -> io::Result<()> {
        self.0.reply().map(drop)
    }
}
