//! Reads the host's side of a tree, and follows no link in it.

use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use cofferdam_replica::{Form, Kind, Stamp, join, path_of, settled};
use cofferdam_store::{Confined, files};
use sha2::{Digest as _, Sha256};

/// Of a file's kind and bytes.
pub(crate) type Digest = [u8; 32];

pub(crate) struct Hasher(Sha256);

impl Hasher {
    pub(crate) fn new(kind: Kind) -> Self {
        // Of a mode, git too tells only whether it can be run.
        Self(Sha256::new_with_prefix([match kind {
            Kind::Folder => b'd',
            Kind::Link => b'l',
            Kind::File { mode } if mode & 0o100 != 0 => b'x',
            Kind::File { .. } => b'f',
        }]))
    }

    pub(crate) fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub(crate) fn finish(self) -> Digest {
        self.0.finalize().into()
    }
}

pub(crate) struct Side<'a> {
    pub(crate) top: &'a Path,
    pub(crate) form: Form,
}

impl Side<'_> {
    /// What lies behind a link or a file is not there.
    pub(crate) fn stamp(&self, name: &[u8]) -> Option<Stamp> {
        if !name.is_empty() {
            Confined::open(self.top).ok()?.stat(path_of(name)).ok()?;
        }
        let found = join(self.top, name).symlink_metadata().ok()?;
        self.form.stamp(name, &found)
    }

    pub(crate) fn open(&self, name: &[u8], listed: Stamp) -> io::Result<(Stamp, Box<dyn Read>)> {
        let file = match (listed.kind, name) {
            (Kind::Folder, _) => return Ok((listed, Box::new(io::empty()))),
            (Kind::Link, _) => {
                let target = Confined::open(self.top)?.read_link(path_of(name))?;
                let bytes = target.as_os_str().as_bytes().to_vec();
                return Ok((listed, Box::new(io::Cursor::new(bytes))));
            }
            (Kind::File { .. }, []) => std::fs::File::open(self.top)?,
            (Kind::File { .. }, _) => Confined::open(self.top)?.file(path_of(name), u64::MAX)?,
        };
        let found = settled(&file)?;
        let stamp = self.form.stamp(name, &found).unwrap_or(listed);
        Ok((stamp, Box::new(file.take(found.len()))))
    }

    /// `None` if there is nothing.
    pub(crate) fn digest(&self, name: &[u8]) -> io::Result<Option<(Stamp, Digest)>> {
        let opened = self
            .stamp(name)
            .map(|it| files::optional(self.open(name, it)));
        let Some((stamp, mut content)) = opened.transpose()?.flatten() else {
            return Ok(None);
        };
        let mut hasher = Hasher::new(stamp.kind);
        io::copy(&mut content, &mut hasher.0)?;
        Ok(Some((stamp, hasher.finish())))
    }
}
