//! Writes an overlay's upper or lower folder as a layer.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use tar::{EntryType, Header};

use crate::tree::{self, FOLDER, MAX_DEPTH, OPAQUE, OPAQUE_MARK, WHITEOUT};
use crate::{about, refusal};

/// The kernel's limit on one extended attribute, and on a file's list of them.
const MAX_XATTR: usize = 64 << 10;

/// The same tree always gives the same bytes. Sockets and devices are left out, and times are cut
/// to seconds.
pub fn pack(folder: &Path, out: impl Write) -> io::Result<()> {
    let top = File::from(fs::open(folder, FOLDER, Mode::empty())?);
    let mut packer = Packer {
        out: BufWriter::with_capacity(256 << 10, out),
        linked: HashMap::new(),
        buffer: vec![0; MAX_XATTR],
    };
    packer.children(&top, b"", 0)?;
    packer.out.write_all(&[0; 1024])?;
    packer.out.flush()
}

struct Packer<W: Write> {
    out: BufWriter<W>,
    /// The first path of each inode that has several.
    linked: HashMap<(u64, u64), Vec<u8>>,
    buffer: Vec<u8>,
}

impl<W: Write> Packer<W> {
    fn children(&mut self, folder: &File, prefix: &[u8], depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(about(
                prefix,
                &refusal(format!("it is over {MAX_DEPTH} folders deep")),
            ));
        }
        for name in tree::list(folder.as_fd())? {
            let path = [prefix, &name].concat();
            let entry = self.entry(folder, prefix, &name);
            if let Some(inner) = entry.map_err(|error| about(&path, &error))? {
                self.children(&inner, &[&path[..], b"/"].concat(), depth + 1)?;
            }
        }
        Ok(())
    }

    /// Returns it if it is a folder.
    fn entry(&mut self, folder: &File, prefix: &[u8], name: &[u8]) -> io::Result<Option<File>> {
        if name.starts_with(WHITEOUT) {
            return Err(refusal(
                "a layer cannot hold a name that starts with `.wh.`",
            ));
        }
        let open = |flags| {
            let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            fs::openat(folder, name, flags, Mode::empty()).map(File::from)
        };
        let (found, path) = (open(OFlags::PATH)?.metadata()?, [prefix, name].concat());
        let kind = found.file_type();
        if kind.is_char_device() && found.rdev() == 0 {
            self.mark(&[prefix, WHITEOUT, name].concat())?;
        } else if kind.is_dir() {
            let (inner, path) = (open(OFlags::DIRECTORY)?, [&path[..], b"/"].concat());
            let (records, is_opaque) = self.xattrs(&inner)?;
            self.header(described(EntryType::Directory, &found), &path, b"", records)?;
            if is_opaque {
                self.mark(&[&path, OPAQUE_MARK].concat())?;
            }
            return Ok(Some(inner));
        } else if let Some(first) = self.linked.get(&(found.dev(), found.ino())).cloned() {
            self.header(
                described(EntryType::Link, &found),
                &path,
                &first,
                Vec::new(),
            )?;
        } else {
            if kind.is_file() {
                self.file(&open(OFlags::NONBLOCK)?, &found, &path)?;
            } else if kind.is_symlink() {
                let target = fs::readlinkat(folder, name, Vec::new())?;
                let header = described(EntryType::Symlink, &found);
                self.header(header, &path, target.as_bytes(), Vec::new())?;
            } else if kind.is_fifo() {
                self.header(described(EntryType::Fifo, &found), &path, b"", Vec::new())?;
            } else {
                return Ok(None);
            }
            if found.nlink() > 1 {
                self.linked.insert((found.dev(), found.ino()), path);
            }
        }
        Ok(None)
    }

    fn file(&mut self, file: &File, found: &Metadata, path: &[u8]) -> io::Result<()> {
        let mut header = described(EntryType::Regular, found);
        header.set_size(found.len());
        let (records, _) = self.xattrs(file)?;
        self.header(header, path, b"", records)?;
        // As a plain reader, or `io::copy` would flush for each file.
        let content: &mut dyn Read = &mut file.take(found.len());
        if io::copy(content, &mut self.out)? != found.len() {
            return Err(io::Error::other("it changed while it was read"));
        }
        self.pad(found.len())
    }

    /// Its PAX records, and whether it is opaque.
    fn xattrs(&mut self, file: &File) -> io::Result<(Vec<u8>, bool)> {
        let length = match fs::flistxattr(file, &mut self.buffer[..]) {
            Err(Errno::NOTSUP) => 0,
            length => length?,
        };
        let listed = self.buffer[..length].to_vec();
        let mut names = Vec::from_iter(listed.split(|byte| *byte == 0));
        names.sort_unstable();
        let (mut records, mut is_opaque) = (Vec::new(), false);
        for name in names {
            if matches!(name, b"user.overlay.redirect" | b"user.overlay.metacopy") {
                return Err(refusal("the overlay has left its content in a lower layer"));
            }
            if name == OPAQUE.as_bytes() {
                let length = fs::fgetxattr(file, name, &mut self.buffer[..])?;
                is_opaque = self.buffer[..length] == *b"y";
            } else if tree::is_portable(name) && !name.contains(&b'=') {
                let length = fs::fgetxattr(file, name, &mut self.buffer[..])?;
                records.extend(record(
                    &[b"SCHILY.xattr.", name].concat(),
                    &self.buffer[..length],
                ));
            }
        }
        Ok((records, is_opaque))
    }

    fn mark(&mut self, path: &[u8]) -> io::Result<()> {
        self.header(blank(EntryType::Regular), path, b"", Vec::new())
    }

    fn header(
        &mut self,
        mut header: Header,
        path: &[u8],
        target: &[u8],
        mut records: Vec<u8>,
    ) -> io::Result<()> {
        let mut fill = |field: &mut [u8; 100], key: &[u8], value: &[u8]| {
            let length = value.len().min(field.len());
            field[..length].copy_from_slice(&value[..length]);
            if length < value.len() {
                records.extend(record(key, value));
            }
        };
        fill(&mut header.as_old_mut().name, b"path", path);
        fill(&mut header.as_old_mut().linkname, b"linkpath", target);
        if !records.is_empty() {
            let mut extension = blank(EntryType::XHeader);
            extension.set_size(records.len() as u64);
            self.header(extension, b"PaxHeader", b"", Vec::new())?;
            self.out.write_all(&records)?;
            self.pad(records.len() as u64)?;
        }
        header.set_cksum();
        self.out.write_all(header.as_bytes())
    }

    fn pad(&mut self, size: u64) -> io::Result<()> {
        self.out
            .write_all(&[0; 512][..(size.wrapping_neg() % 512) as usize])
    }
}

fn blank(kind: EntryType) -> Header {
    let mut header = Header::new_ustar();
    header.set_entry_type(kind);
    header.set_mode(0);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(0);
    header
}

fn described(kind: EntryType, found: &Metadata) -> Header {
    let mut header = blank(kind);
    header.set_mode(found.mode() & 0o7777);
    header.set_uid(found.uid().into());
    header.set_gid(found.gid().into());
    header.set_mtime(found.mtime().try_into().unwrap_or(0));
    header
}

/// A record's length counts its own digits.
fn record(key: &[u8], value: &[u8]) -> Vec<u8> {
    let rest = key.len() + value.len() + " =\n".len();
    let digits = |number: usize| number.to_string().len();
    let length = rest + digits(rest + digits(rest));
    [format!("{length} ").as_bytes(), key, b"=", value, b"\n"].concat()
}
