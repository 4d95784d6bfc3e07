//! Reads a hostile tar as a stream.
//!
//! The `tar` crate decodes the headers. Its own reader is not used, since it takes long names and
//! PAX records of any size, splits a record at a line break, and knows no PAX sparse file.

mod pax;
mod sparse;

use std::io::{self, BufRead, BufReader, Read};

use tar::{EntryType, Header};

use self::pax::Records;
pub use self::sparse::Extent;
use crate::refusal;

const BLOCK: u64 = 512;
const MAX_PATH: usize = 4095;
/// For all that describes one entry.
const MAX_DESCRIPTION: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Symlink,
    HardLink,
    Fifo,
    Device,
}

#[derive(Debug, Clone, Copy)]
pub struct Attributes {
    pub mode: u32,
    pub uid: u64,
    pub gid: u64,
    /// Seconds and nanoseconds.
    pub modified: (i64, u32),
}

#[derive(Debug)]
pub struct Entry {
    pub kind: Kind,
    pub path: Vec<u8>,
    pub target: Vec<u8>,
    pub attributes: Attributes,
    pub xattrs: Vec<(Vec<u8>, Vec<u8>)>,
    /// With its holes.
    pub size: u64,
    /// Where the content belongs, if the file is sparse.
    pub extents: Option<Vec<Extent>>,
}

/// Reading it gives the content of the last entry.
pub struct Archive<R> {
    source: BufReader<R>,
    unread: u64,
    padding: u64,
}

impl<R: Read> Archive<R> {
    pub fn new(source: R) -> Self {
        Self {
            source: BufReader::with_capacity(256 << 10, source),
            unread: 0,
            padding: 0,
        }
    }

    pub fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        let (mut records, mut described) = (Records::default(), 0_u64);
        while let Some(header) = self.header()? {
            let flag = header.entry_type().as_byte();
            if !matches!(flag, b'L' | b'K' | b'x' | b'g' | b'V') {
                return self.entry(&header, records).map(Some);
            }
            let size = header.entry_size()?;
            described = described.saturating_add(size).saturating_add(BLOCK);
            if described > MAX_DESCRIPTION {
                return Err(refusal("an entry's headers are larger than 1 MiB"));
            }
            self.expect(size);
            let mut bytes = Vec::new();
            self.read_to_end(&mut bytes)?;
            let name = || bytes.split(|byte| *byte == 0).next().map(<[u8]>::to_vec);
            match flag {
                b'L' => records.path = name(),
                b'K' => records.target = name(),
                b'x' => records.add(&bytes)?,
                // As in Docker, what is said of the whole archive has no effect.
                _ => {}
            }
        }
        Ok(None)
    }

    fn header(&mut self) -> io::Result<Option<Header>> {
        while let count @ 1.. = self.fill_buf()?.len() {
            self.consume(count);
        }
        // Some writers stop right after the last file's content.
        let padding = std::mem::take(&mut self.padding);
        io::copy(&mut (&mut self.source).take(padding), &mut io::sink())?;
        if self.source.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut header = Header::new_old();
        self.block(header.as_mut_bytes())?;
        let bytes = header.as_bytes();
        if bytes.iter().all(|byte| *byte == 0) {
            return Ok(None);
        }
        let summed = bytes[..148].iter().chain(b"        ").chain(&bytes[156..]);
        if header.cksum().ok() != Some(summed.map(|byte| u32::from(*byte)).sum()) {
            return Err(refusal("this is not a tar archive, or it is damaged"));
        }
        Ok(Some(header))
    }

    fn block(&mut self, bytes: &mut [u8; 512]) -> io::Result<()> {
        self.source
            .read_exact(bytes)
            .map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => cut_short(),
                _ => error,
            })
    }

    fn expect(&mut self, size: u64) {
        (self.unread, self.padding) = (size, size.wrapping_neg() % BLOCK);
    }

    fn entry(&mut self, header: &Header, mut records: Records) -> io::Result<Entry> {
        let path = records.sparse_path.take().or(records.path.take());
        let path = path.unwrap_or_else(|| header.path_bytes().into_owned());
        let target = records.target.take();
        let target = target.unwrap_or_else(|| header.link_name_bytes().unwrap_or_default().into());
        if path.len().max(target.len()) > MAX_PATH {
            return Err(refusal(format!("a path is longer than {MAX_PATH} bytes")));
        }
        let kind = match header.entry_type() {
            EntryType::Regular if path.ends_with(b"/") => Kind::Folder,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Kind::File,
            EntryType::Directory => Kind::Folder,
            EntryType::Symlink => Kind::Symlink,
            EntryType::Link => Kind::HardLink,
            EntryType::Fifo => Kind::Fifo,
            EntryType::Char | EntryType::Block => Kind::Device,
            other => {
                let flag = other.as_byte().escape_ascii();
                return Err(refusal(format!("an entry has the unknown type `{flag}`")));
            }
        };
        // Only a file has content, whatever size the others claim. Docker reads it so too.
        let (mut size, mut extents) = (0, None);
        if kind == Kind::File {
            size = records.size.map_or_else(|| header.entry_size(), Ok)?;
            self.expect(size);
            if let Some(sparse) = self.sparse_map(header, &mut records)? {
                (size, extents) = (sparse.0, Some(sparse.1));
            }
        }
        // Some writers leave these fields blank.
        let seconds = || header.mtime().unwrap_or(0).cast_signed();
        let attributes = Attributes {
            mode: header.mode().unwrap_or(0) & 0o7777,
            uid: records.uid.or_else(|| header.uid().ok()).unwrap_or(0),
            gid: records.gid.or_else(|| header.gid().ok()).unwrap_or(0),
            modified: records.modified.unwrap_or_else(|| (seconds(), 0)),
        };
        Ok(Entry {
            kind,
            path,
            target,
            attributes,
            xattrs: records.xattrs,
            size,
            extents,
        })
    }
}

fn cut_short() -> io::Error {
    refusal("the archive is cut short")
}

impl<R: Read> BufRead for Archive<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let unread = usize::try_from(self.unread).unwrap_or(usize::MAX);
        if unread == 0 {
            return Ok(&[]);
        }
        match self.source.fill_buf()? {
            [] => Err(cut_short()),
            bytes => Ok(&bytes[..bytes.len().min(unread)]),
        }
    }

    fn consume(&mut self, count: usize) {
        self.source.consume(count);
        self.unread -= count as u64;
    }
}

impl<R: Read> Read for Archive<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
