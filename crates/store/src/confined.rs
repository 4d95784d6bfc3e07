//! Access to a folder that a hostile process is changing at the same time.
//!
//! Every path is opened one name at a time, from a descriptor, following no link. So nothing
//! outside the folder is read or written, no call blocks, and no file is read past a stated size.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use fs_err::os::unix::fs::OpenOptionsExt;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use crate::files::optional;

const MAX_ENTRIES: usize = 500_000;
const CAREFUL: OFlags = OFlags::NOFOLLOW
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC);

#[derive(Debug)]
pub struct Confined(OwnedFd);

#[derive(Debug)]
pub struct Entry {
    pub name: OsString,
    pub kind: FileType,
}

impl Confined {
    /// `top` itself is trusted.
    pub fn open(top: &Path) -> io::Result<Self> {
        // A pipe in its place would block.
        let only_folder = OFlags::DIRECTORY.bits().cast_signed();
        let folder = fs_err::OpenOptions::new()
            .read(true)
            .custom_flags(only_folder)
            .open(top)?;
        Ok(Self(folder.into_file().into()))
    }

    pub fn folder(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        self.descend(path.as_ref(), false)
    }

    /// With the folders above it.
    pub fn make_folder(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        self.descend(path.as_ref(), true)
    }

    fn descend(&self, path: &Path, create: bool) -> io::Result<Self> {
        let mut folder = self.0.try_clone()?;
        for part in path.components() {
            let Component::Normal(name) = part else {
                return Err(refusal("its path leaves the folder"));
            };
            if create {
                match fs::mkdirat(&folder, name, Mode::from_raw_mode(0o755)) {
                    Ok(()) | Err(Errno::EXIST) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            folder = match fs::openat(&folder, name, CAREFUL | OFlags::DIRECTORY, Mode::empty()) {
                Err(Errno::LOOP | Errno::NOTDIR) => {
                    return Err(refusal(format!(
                        "{} is a link or a file, not a folder",
                        name.display()
                    )));
                }
                opened => opened?,
            };
        }
        Ok(Self(folder))
    }

    /// The folder that holds `path`, and the name in it.
    pub fn parent_of<'a>(&self, path: &'a Path, create: bool) -> io::Result<(Self, &'a OsStr)> {
        let (parent, name) = path
            .parent()
            .zip(path.file_name())
            .ok_or_else(|| refusal("it has no name"))?;
        Ok((self.descend(parent, create)?, name))
    }

    /// A regular file, opened with these flags.
    pub fn open_file(&self, path: impl AsRef<Path>, flags: OFlags) -> io::Result<File> {
        let (folder, name) = self.parent_of(path.as_ref(), flags.contains(OFlags::CREATE))?;
        let irregular = || refusal("it is not a regular file");
        let file = match fs::openat(&folder, name, CAREFUL | flags, Mode::from_raw_mode(0o666)) {
            Err(Errno::LOOP) => return Err(refusal("it is a symbolic link")),
            Err(Errno::NXIO) => return Err(irregular()),
            opened => File::from(opened?),
        };
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(irregular())
        }
    }

    /// A regular file of at most `limit` bytes, for reading. It may still grow.
    pub fn file(&self, path: impl AsRef<Path>, limit: u64) -> io::Result<File> {
        let file = self.open_file(path, OFlags::RDONLY)?;
        if file.metadata()?.len() > limit {
            Err(too_large(limit))
        } else {
            Ok(file)
        }
    }

    pub fn read(&self, path: impl AsRef<Path>, limit: u64) -> io::Result<Option<Vec<u8>>> {
        optional(self.file(path, limit))?
            .map(|file| read_up_to(&file, limit))
            .transpose()
    }

    pub fn read_link(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let (folder, name) = self.parent_of(path.as_ref(), false)?;
        Ok(OsString::from_vec(fs::readlinkat(&folder, name, Vec::new())?.into_bytes()).into())
    }

    /// Of the entry itself, if that is a link.
    pub fn stat(&self, path: impl AsRef<Path>) -> io::Result<fs::Stat> {
        let (folder, name) = self.parent_of(path.as_ref(), false)?;
        Ok(fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// What a folder holds. One that is absent, or is no real folder, holds nothing.
    pub fn entries(&self, path: impl AsRef<Path>) -> io::Result<Vec<Entry>> {
        let folder = match self.folder(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound || is_refusal(&error) => {
                return Ok(Vec::new());
            }
            folder => folder?,
        };
        let mut entries = Vec::new();
        for entry in fs::Dir::read_from(&folder)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                FileType::Unknown => folder
                    .stat(name)
                    .map_or(FileType::Unknown, |it| FileType::from_raw_mode(it.st_mode)),
                kind => kind,
            };
            if entries.len() == MAX_ENTRIES {
                return Err(io::Error::other(format!(
                    "a folder has over {MAX_ENTRIES} entries"
                )));
            } else if name != "." && name != ".." {
                entries.push(Entry {
                    name: name.to_owned(),
                    kind,
                });
            }
        }
        Ok(entries)
    }

    /// The file appears whole, or not at all. It is returned open.
    pub fn put(&self, path: impl AsRef<Path>, bytes: &[u8], mode: u32) -> io::Result<File> {
        self.replace(path.as_ref(), |draft| {
            let mut file = self.open_file(draft, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
            file.set_permissions(Permissions::from_mode(mode))?;
            file.write_all(bytes)?;
            Ok(file)
        })
    }

    pub fn put_link(&self, path: impl AsRef<Path>, target: &Path) -> io::Result<()> {
        self.replace(path.as_ref(), |draft| {
            Ok(fs::symlinkat(target, self, draft)?)
        })
    }

    /// The draft is made at the top, so that nobody who lists the destination sees it.
    fn replace<T>(&self, path: &Path, make: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
        let (folder, name) = self.parent_of(path, true)?;
        let draft = format!(".cofferdam-{:016x}", fastrand::u64(..));
        let made = make(&draft)
            .and_then(|made| Ok(fs::renameat(self, &draft, &folder, name).map(|()| made)?));
        if made.is_err() {
            self.remove(&draft).or_log("remove a draft");
        }
        made
    }

    /// It replaces nothing.
    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let ((old_folder, old), (new_folder, new)) =
            (self.parent_of(from, false)?, self.parent_of(to, true)?);
        Ok(fs::renameat_with(
            old_folder,
            old,
            new_folder,
            new,
            RenameFlags::NOREPLACE,
        )?)
    }

    /// Removes a file or an empty folder.
    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let (folder, name) = self.parent_of(path.as_ref(), false)?;
        let unlink = |flags| fs::unlinkat(&folder, name, flags);
        Ok(unlink(AtFlags::empty()).or_else(|_| unlink(AtFlags::REMOVEDIR))?)
    }
}

impl AsFd for Confined {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Fails if the file has grown past `limit`.
pub fn read_up_to(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes =
        Vec::with_capacity(usize::try_from(file.metadata()?.len().min(limit)).unwrap_or_default());
    let length = file.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    if length as u64 > limit {
        Err(too_large(limit))
    } else {
        Ok(bytes)
    }
}

/// An error for which [`is_refusal`] holds.
pub fn refusal(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

/// Whether the fault lies with what is in the folder, so that trying again cannot help.
pub fn is_refusal(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::InvalidData
}

fn too_large(limit: u64) -> io::Error {
    match limit % (1 << 20) {
        0 => refusal(format!("it is larger than {} MiB", limit >> 20)),
        _ => refusal(format!("it is larger than {limit} bytes")),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_pipes_and_large_files_are_refused() {
        let top = tempfile::tempdir().unwrap();
        let (inside, outside) = (top.path().join("inside"), top.path().join("outside"));
        for folder in [&inside, &outside] {
            fs_err::create_dir(folder).unwrap();
            fs_err::write(folder.join("file"), "12345").unwrap();
        }
        symlink(&outside, inside.join("folder-link")).unwrap();
        symlink(outside.join("file"), inside.join("file-link")).unwrap();
        assert!(
            std::process::Command::new("mkfifo")
                .arg(inside.join("pipe"))
                .status()
                .unwrap()
                .success()
        );

        let confined = Confined::open(&inside).unwrap();
        assert_eq!(confined.read("file", 5).unwrap().unwrap(), b"12345");
        assert_eq!(confined.read("absent/file", 5).unwrap(), None);
        assert!(is_refusal(&confined.read("file", 4).unwrap_err()));
        for path in [
            "folder-link/file",
            "file-link",
            "pipe",
            "../outside/file",
            "/etc/passwd",
        ] {
            assert!(
                is_refusal(&confined.read(path, 1 << 20).unwrap_err()),
                "{path}"
            );
        }
        assert!(confined.entries("folder-link").unwrap().is_empty());

        assert!(is_refusal(
            &confined.put("folder-link/file", b"x", 0o600).unwrap_err()
        ));
        confined.put("file-link", b"x", 0o600).unwrap();
        assert_eq!(
            fs_err::read_to_string(outside.join("file")).unwrap(),
            "12345"
        );
    }
}
