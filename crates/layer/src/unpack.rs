//! What each entry of a layer becomes.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{
    self, AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};

use crate::archive::{Archive, Attributes, Entry, Kind};
use crate::tree::{self, FOLDER, Missing, OPAQUE_MARK, Tree, WHITEOUT};
use crate::{MAX_BYTES, Owners, about, refusal};

const MAX_ENTRIES: u32 = 4_000_000;
const MAX_DEVICES: usize = 10_000;
const NOBODY: u16 = 65534;
const OPEN_TO_ALL: Mode = Mode::from_raw_mode(0o755);
/// AUFS kept its own files under such names.
const RESERVED: &[u8] = b".wh..wh.";

/// Unpacks one uncompressed layer into `folder`, which is empty or missing, and which nothing else
/// changes meanwhile. A failure leaves a part of it there. Nothing is flushed to the disk.
pub fn unpack(tar: impl Read, folder: &Path, owners: Owners) -> io::Result<()> {
    match fs::mkdir(folder, OPEN_TO_ALL) {
        Ok(()) | Err(Errno::EXIST) => {}
        Err(error) => return Err(error.into()),
    }
    let top = fs::open(folder, FOLDER, Mode::empty())?;
    if !tree::list(top.as_fd())?.is_empty() {
        return Err(Errno::NOTEMPTY.into());
    }
    fs::fchmod(&top, OPEN_TO_ALL)?;
    let stamp = Stamp {
        owners,
        own: (geteuid(), getegid()),
    };
    let mut layer = Layer {
        tree: Tree::new(top),
        stamp,
        devices: HashSet::new(),
    };
    let (mut archive, mut entries, mut bytes) = (Archive::new(tar), 0, 0_u64);
    while let Some(entry) = archive.next_entry()? {
        (entries, bytes) = (entries + 1, bytes.saturating_add(entry.size));
        if entries > MAX_ENTRIES {
            return Err(refusal(format!("the layer has over {MAX_ENTRIES} entries")));
        }
        if bytes > MAX_BYTES {
            return Err(refusal(format!(
                "the layer is larger than {} GiB",
                MAX_BYTES >> 30
            )));
        }
        layer
            .add(&entry, &mut archive)
            .map_err(|error| about(&entry.path, &error))?;
    }
    layer.tree.finish(&|folder, attributes| match attributes {
        Some(attributes) => stamp.apply(folder, attributes, &[]),
        None => Ok(fs::fchmod(folder, OPEN_TO_ALL)?),
    })
}

struct Layer {
    tree: Tree,
    stamp: Stamp,
    /// Those that were skipped, so that hard links to them are too.
    devices: HashSet<Vec<u8>>,
}

impl Layer {
    fn add(&mut self, entry: &Entry, content: &mut impl BufRead) -> io::Result<()> {
        let path = checked(&entry.path)?;
        let Some((&name, parents)) = path.split_last() else {
            return match entry.kind {
                Kind::Folder => Ok(()),
                _ => Err(refusal("the top of a layer must be a folder")),
            };
        };
        let is_reserved = |name: &&[u8]| name.starts_with(RESERVED);
        if parents.iter().any(is_reserved) || (is_reserved(&name) && name != OPAQUE_MARK) {
            return Ok(());
        }
        self.tree.go(parents, Missing::Make)?;
        if name == OPAQUE_MARK {
            return self.tree.make_opaque();
        }
        if let Some(hidden) = name.strip_prefix(WHITEOUT) {
            return self.white_out(hidden);
        }
        match entry.kind {
            Kind::File => self.file(name, entry, content),
            Kind::Folder => {
                self.tree.enter(name)?;
                self.tree.describe(entry.attributes);
                set_xattrs(self.tree.here(), &entry.xattrs)
            }
            Kind::Symlink => {
                self.tree
                    .create(name, |here| fs::symlinkat(&entry.target, here, name))?;
                self.stamp
                    .apply_at(self.tree.here(), name, entry.attributes)
            }
            Kind::Fifo => {
                let make =
                    |here: BorrowedFd<'_>| fs::mknodat(here, name, FileType::Fifo, Mode::RUSR, 0);
                self.tree.create(name, make)?;
                let (here, mode) = (self.tree.here(), Mode::from_raw_mode(entry.attributes.mode));
                self.stamp.apply_at(here, name, entry.attributes)?;
                Ok(fs::chmodat(here, name, mode, AtFlags::empty())?)
            }
            Kind::HardLink => self.hard_link(parents, name, &checked(&entry.target)?),
            Kind::Device if self.devices.len() >= MAX_DEVICES => {
                Err(refusal(format!("the layer has over {MAX_DEVICES} devices")))
            }
            Kind::Device => {
                self.devices.insert(path.join(&b'/'));
                Ok(())
            }
        }
    }

    /// It hides only what the lower layers have.
    fn white_out(&mut self, name: &[u8]) -> io::Result<()> {
        if matches!(name, b"" | b"." | b"..") {
            return Err(refusal("this whiteout names no file"));
        }
        if self.tree.has_folder(name) {
            self.tree.enter(name)?;
            return self.tree.make_opaque();
        }
        match fs::mknodat(
            self.tree.here(),
            name,
            FileType::CharacterDevice,
            Mode::empty(),
            0,
        ) {
            Ok(()) => self.tree.mark_whiteouts(),
            Err(Errno::EXIST) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn file(&mut self, name: &[u8], entry: &Entry, content: &mut impl BufRead) -> io::Result<()> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let open = |here: BorrowedFd<'_>| fs::openat(here, name, flags, Mode::RUSR | Mode::WUSR);
        let mut file = File::from(self.tree.create(name, open)?);
        if let Some(extents) = &entry.extents {
            file.set_len(entry.size)?;
            for extent in extents {
                file.seek(SeekFrom::Start(extent.offset))?;
                copy(&mut content.take(extent.length), &mut file)?;
            }
        } else {
            copy(content, &mut file)?;
        }
        self.stamp
            .apply(file.as_fd(), entry.attributes, &entry.xattrs)
    }

    fn hard_link(&mut self, parents: &[&[u8]], name: &[u8], target: &[&[u8]]) -> io::Result<()> {
        let missing = || refusal("it is a hard link to a file that is not in this layer");
        let (&original, above) = target.split_last().ok_or_else(missing)?;
        self.tree
            .go(above, Missing::Refuse)
            .map_err(|_| missing())?;
        match fs::statat(self.tree.here(), original, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(found) => match FileType::from_raw_mode(found.st_mode) {
                FileType::Directory | FileType::CharacterDevice => return Err(missing()),
                _ if (above, original) == (parents, name) => return Ok(()),
                _ => {}
            },
            Err(_) if self.devices.contains(&target.join(&b'/')) => return Ok(()),
            Err(_) => return Err(missing()),
        }
        let from = self.tree.here().try_clone_to_owned()?;
        self.tree.go(parents, Missing::Make)?;
        self.tree.create(name, |here| {
            fs::linkat(&from, original, here, name, AtFlags::empty())
        })
    }
}

/// An absolute path starts at the top of the layer.
fn checked(path: &[u8]) -> io::Result<Vec<&[u8]>> {
    let names = Vec::from_iter(tree::names(path));
    if names.iter().any(|name| *name == b"..") {
        return Err(refusal("a path in a layer may not hold `..`"));
    }
    Ok(names)
}

/// Writes straight from the reader's buffer, which `io::copy` does not.
fn copy(content: &mut impl BufRead, file: &mut File) -> io::Result<()> {
    while let bytes @ [_, ..] = content.fill_buf()? {
        file.write_all(bytes)?;
        let count = bytes.len();
        content.consume(count);
    }
    Ok(())
}

/// Gives what has been made its owner, mode and time.
#[derive(Clone, Copy)]
struct Stamp {
    owners: Owners,
    own: (Uid, Gid),
}

impl Stamp {
    /// `None` if it needs no change.
    fn owner(self, attributes: Attributes) -> Option<(Uid, Gid)> {
        let mapped = |id| u32::from(u16::try_from(id).unwrap_or(NOBODY));
        let owner = (
            Uid::from_raw(mapped(attributes.uid)),
            Gid::from_raw(mapped(attributes.gid)),
        );
        (self.owners == Owners::Kept && owner != self.own).then_some(owner)
    }

    /// The owner comes first, since a change of it clears setuid and capabilities.
    fn apply(
        self,
        file: BorrowedFd<'_>,
        attributes: Attributes,
        xattrs: &Xattrs,
    ) -> io::Result<()> {
        if let Some((uid, gid)) = self.owner(attributes) {
            fs::fchown(file, Some(uid), Some(gid))?;
        }
        set_xattrs(file, xattrs)?;
        fs::fchmod(file, Mode::from_raw_mode(attributes.mode))?;
        Ok(fs::futimens(file, &times(attributes))?)
    }

    /// The owner and time of what cannot be opened.
    fn apply_at(
        self,
        folder: BorrowedFd<'_>,
        name: &[u8],
        attributes: Attributes,
    ) -> io::Result<()> {
        let itself = AtFlags::SYMLINK_NOFOLLOW;
        if let Some((uid, gid)) = self.owner(attributes) {
            fs::chownat(folder, name, Some(uid), Some(gid), itself)?;
        }
        Ok(fs::utimensat(folder, name, &times(attributes), itself)?)
    }
}

fn times(attributes: Attributes) -> Timestamps {
    let (tv_sec, nanoseconds) = attributes.modified;
    let time = Timespec {
        tv_sec,
        tv_nsec: nanoseconds.into(),
    };
    Timestamps {
        last_access: time,
        last_modification: time,
    }
}

type Xattrs = [(Vec<u8>, Vec<u8>)];

/// One that this user or this file system may not have is left out.
fn set_xattrs(file: BorrowedFd<'_>, xattrs: &Xattrs) -> io::Result<()> {
    for (name, value) in xattrs.iter().filter(|(name, _)| tree::is_portable(name)) {
        match fs::fsetxattr(file, name, value, XattrFlags::empty()) {
            Ok(())
            | Err(Errno::PERM | Errno::NOTSUP | Errno::INVAL | Errno::RANGE | Errno::TOOBIG) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
