//! A folder held by its descriptor. Nothing here follows a symbolic link or blocks on a special file.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

const SIZE_LIMIT: u64 = 4 << 20;
const ENTRY_LIMIT: usize = 2000;
const DEPTH_LIMIT: usize = 8;
const CAREFUL: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

pub(super) struct Folder(OwnedFd);

/// Changes when a file is written, touched or replaced, and not when it is moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self { inode: file.ino(), size: file.size(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

/// Regular files, and folders, which have no stamp. A folder comes before what is in it.
pub(super) type Tree = BTreeMap<PathBuf, Option<Stamp>>;

impl Folder {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(fs_err::File::open(path)?.into_parts().0.into()))
    }

    /// The folder that holds `path`, and the name in it.
    fn holder<'a>(&self, path: &'a Path, create: bool) -> io::Result<(OwnedFd, &'a OsStr)> {
        let mut folder = self.0.try_clone()?;
        for part in path.parent().into_iter().flatten() {
            if create {
                make_folder(&folder, part)?;
            }
            folder = rustix::fs::openat(folder, part, CAREFUL | OFlags::DIRECTORY, Mode::empty())?;
        }
        Ok((folder, path.file_name().ok_or(io::ErrorKind::InvalidInput)?))
    }

    pub(super) fn file(&self, path: &Path, flags: OFlags) -> io::Result<(File, Metadata)> {
        let (folder, name) = self.holder(path, flags.contains(OFlags::CREATE))?;
        let file = match rustix::fs::openat(folder, name, CAREFUL | flags, Mode::from_raw_mode(0o666)) {
            Err(Errno::LOOP) => return Err(io::Error::other("it is a symbolic link")),
            opened => File::from(opened?),
        };
        let found = file.metadata()?;
        if found.is_file() { Ok((file, found)) } else { Err(io::Error::other("it is not a regular file")) }
    }

    pub(super) fn tree(&self, top: &OsStr) -> io::Result<Tree> {
        let mut tree = Tree::new();
        walk(&self.0, top, top.into(), &mut tree).map(|()| tree)
    }

    pub(super) fn make_folder(&self, path: &Path) -> io::Result<()> {
        let (folder, name) = self.holder(path, true)?;
        make_folder(&folder, name)
    }

    /// The file appears whole, or not at all.
    pub(super) fn put(&self, path: &Path, bytes: &[u8], like: &Metadata) -> io::Result<Stamp> {
        let draft = format!(".cofferdam-{:016x}", fastrand::u64(..));
        let (mut file, _) = self.file(draft.as_ref(), OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
        let mut fill = || {
            file.write_all(bytes)?;
            file.set_permissions(PermissionsExt::from_mode(like.mode() & 0o777))?;
            let stamp = Stamp::from(&file.metadata()?);
            let (folder, name) = self.holder(path, true)?;
            rustix::fs::renameat(&self.0, &draft, folder, name)?;
            Ok(stamp)
        };
        fill().inspect_err(|_: &io::Error| drop(self.remove(draft.as_ref())))
    }

    /// It replaces nothing.
    pub(super) fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let ((old_folder, old), (new_folder, new)) = (self.holder(from, false)?, self.holder(to, true)?);
        Ok(rustix::fs::renameat_with(old_folder, old, new_folder, new, RenameFlags::NOREPLACE)?)
    }

    /// Removes a file or an empty folder.
    pub(super) fn remove(&self, path: &Path) -> io::Result<()> {
        let (folder, name) = self.holder(path, false)?;
        let unlink = |flags| rustix::fs::unlinkat(&folder, name, flags);
        Ok(unlink(AtFlags::empty()).or_else(|_| unlink(AtFlags::REMOVEDIR))?)
    }
}

pub(super) fn read(file: File) -> io::Result<Vec<u8>> {
    let (mut limited, mut bytes) = (file.take(SIZE_LIMIT + 1), Vec::new());
    limited.read_to_end(&mut bytes)?;
    if limited.limit() == 0 { Err(io::Error::other("it is over the limit of 4 MiB")) } else { Ok(bytes) }
}

fn make_folder(parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
    match rustix::fs::mkdirat(parent, name, Mode::from_raw_mode(0o777)) {
        Err(Errno::EXIST) => Ok(()),
        made => Ok(made?),
    }
}

fn walk(parent: &OwnedFd, name: &OsStr, path: PathBuf, tree: &mut Tree) -> io::Result<()> {
    if tree.len() >= ENTRY_LIMIT || path.iter().count() > DEPTH_LIMIT {
        return Err(io::Error::other(format!(
            "it is over the limit of {ENTRY_LIMIT} entries or {DEPTH_LIMIT} levels"
        )));
    }
    let kind = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)
        .map(|it| FileType::from_raw_mode(it.st_mode));
    if !matches!(kind, Ok(FileType::RegularFile | FileType::Directory)) {
        return Ok(());
    }
    let entry = match rustix::fs::openat(parent, name, CAREFUL, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(()),
        opened => File::from(opened?),
    };
    let found = entry.metadata()?;
    tree.insert(path.clone(), found.is_file().then(|| Stamp::from(&found)));
    if found.is_dir() {
        let folder = OwnedFd::from(entry);
        for child in Dir::read_from(&folder)? {
            let child = child?;
            let name = OsStr::from_bytes(child.file_name().to_bytes());
            if name != "." && name != ".." {
                walk(&folder, name, path.join(name), tree)?;
            }
        }
    }
    Ok(())
}
