//! Access to a folder that a hostile process is changing at the same time.
//!
//! Every path is opened one name at a time, from a descriptor, following no link. So nothing outside
//! the folder is read or written, no call blocks, and no file is read past a stated size.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};
use std::time::SystemTime;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, mkdirat, openat, renameat, statat, unlinkat};
use rustix::io::Errno;

use crate::files::optional;

const MAX_ENTRIES: usize = 500_000;
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

pub(crate) struct Confined(OwnedFd);

pub(crate) struct Entry {
    pub(crate) name: OsString,
    pub(crate) is_folder: bool,
}

/// Git's lock on one file. Dropping it changes nothing.
pub(crate) struct Lock {
    folder: Confined,
    name: OsString,
    file: File,
    held: bool,
}

impl Confined {
    /// `top` itself is trusted.
    pub(crate) fn open(top: &Path) -> io::Result<Self> {
        Ok(Self(fs_err::File::open(top)?.into_parts().0.into()))
    }

    pub(crate) fn folder(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        self.descend(path.as_ref(), false)
    }

    fn descend(&self, path: &Path, create: bool) -> io::Result<Self> {
        let mut folder = self.0.try_clone()?;
        for part in path.components() {
            let Component::Normal(name) = part else { return Err(refusal("its path leaves the folder")) };
            if create {
                match mkdirat(&folder, name, Mode::from_raw_mode(0o755)) {
                    Ok(()) | Err(Errno::EXIST) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            folder = openat(&folder, name, FOLDER | OFlags::NOFOLLOW, Mode::empty()).map_err(explain)?;
        }
        Ok(Self(folder))
    }

    fn parent_of<'a>(&self, path: &'a Path, create: bool) -> io::Result<(Self, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or_else(|| refusal("it has no name"))?;
        Ok((self.descend(parent, create)?, name))
    }

    /// A regular file of at most `limit` bytes. It may still grow.
    pub(crate) fn file(&self, path: impl AsRef<Path>, limit: u64) -> io::Result<File> {
        let (folder, name) = self.parent_of(path.as_ref(), false)?;
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(openat(&folder.0, name, flags, Mode::empty()).map_err(explain)?);
        match file.metadata()? {
            found if !found.is_file() => Err(refusal("it is not a regular file")),
            found if found.len() > limit => Err(refusal(&format!("it is larger than {limit} bytes"))),
            _ => Ok(file),
        }
    }

    pub(crate) fn read(&self, path: impl AsRef<Path>, limit: u64) -> io::Result<Option<Vec<u8>>> {
        Ok(self.read_dated(path, limit)?.map(|(bytes, _)| bytes))
    }

    pub(crate) fn read_dated(
        &self,
        path: impl AsRef<Path>,
        limit: u64,
    ) -> io::Result<Option<(Vec<u8>, SystemTime)>> {
        let Some(file) = optional(self.file(path, limit))? else { return Ok(None) };
        let found = file.metadata()?;
        let mut bytes = Vec::with_capacity(usize::try_from(found.len().min(limit)).unwrap_or_default());
        file.take(limit).read_to_end(&mut bytes)?;
        Ok(Some((bytes, found.modified()?)))
    }

    /// What a folder holds. One that is absent, or is no real folder, holds nothing.
    pub(crate) fn entries(&self, path: impl AsRef<Path>) -> io::Result<Vec<Entry>> {
        let folder = match self.folder(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound || is_refusal(&error) => {
                return Ok(Vec::new());
            }
            folder => folder?,
        };
        let mut entries = Vec::new();
        for entry in rustix::fs::Dir::read_from(&folder.0)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                FileType::Unknown => statat(&folder.0, name, AtFlags::SYMLINK_NOFOLLOW)
                    .map_or(FileType::Unknown, |found| FileType::from_raw_mode(found.st_mode)),
                kind => kind,
            };
            if entries.len() == MAX_ENTRIES {
                return Err(io::Error::other(format!(
                    "a folder in the git dir has over {MAX_ENTRIES} entries"
                )));
            } else if name != "." && name != ".." {
                entries.push(Entry { name: name.to_owned(), is_folder: kind == FileType::Directory });
            }
        }
        Ok(entries)
    }

    /// Fails with [`io::ErrorKind::AlreadyExists`] while someone else has the lock.
    pub(crate) fn lock(&self, path: impl AsRef<Path>) -> io::Result<Lock> {
        let (folder, name) = self.parent_of(path.as_ref(), true)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = openat(&folder.0, lock_name(name), flags, Mode::from_raw_mode(0o644))?.into();
        Ok(Lock { folder, name: name.to_owned(), file, held: true })
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> io::Result<()> {
        self.lock(path)?.commit(content.as_ref(), None)
    }
}

impl Lock {
    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    pub(crate) fn commit(mut self, content: &[u8], modified: Option<SystemTime>) -> io::Result<()> {
        self.file.write_all(content)?;
        modified.map(|time| self.file.set_modified(time)).transpose()?;
        // Git leaves an empty folder where `a/b` was, in the way of `a`.
        let _ = unlinkat(&self.folder.0, &self.name, AtFlags::REMOVEDIR);
        renameat(&self.folder.0, lock_name(&self.name), &self.folder.0, &self.name)?;
        self.held = false;
        Ok(())
    }

    pub(crate) fn delete(self) -> io::Result<()> {
        optional(unlinkat(&self.folder.0, &self.name, AtFlags::empty()).map_err(Into::into)).map(drop)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.held {
            let _ = unlinkat(&self.folder.0, lock_name(&self.name), AtFlags::empty());
        }
    }
}

fn lock_name(name: &OsStr) -> OsString {
    Path::new(name).with_added_extension("lock").into()
}

fn refusal(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

/// Whether the fault lies with what is in the folder, so that trying again cannot help.
pub(crate) fn is_refusal(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::InvalidData
}

fn explain(error: Errno) -> io::Error {
    match error {
        Errno::LOOP | Errno::NOTDIR => refusal("it is, or lies behind, a link or a file"),
        Errno::NXIO => refusal("it is not a regular file"),
        error => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_pipes_and_large_files_are_refused() {
        let top = tempfile::tempdir().unwrap();
        let (inside, outside) = (top.path().join("inside"), top.path().join("outside"));
        for folder in [&inside, &outside] {
            fs::create_dir(folder).unwrap();
            fs::write(folder.join("file"), "12345").unwrap();
        }
        symlink(&outside, inside.join("folder-link")).unwrap();
        symlink(outside.join("file"), inside.join("file-link")).unwrap();
        symlink(outside.join("file"), inside.join("locked.lock")).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(inside.join("pipe")).status().unwrap().success());

        let confined = Confined::open(&inside).unwrap();
        assert_eq!(confined.read("file", 5).unwrap().unwrap(), b"12345");
        assert_eq!(confined.read("absent/file", 5).unwrap(), None);
        assert!(is_refusal(&confined.read("file", 4).unwrap_err()));
        for path in ["folder-link/file", "file-link", "pipe", "../outside/file", "/etc/passwd"] {
            assert!(is_refusal(&confined.read(path, 1 << 20).unwrap_err()), "{path}");
        }
        assert!(confined.entries("folder-link").unwrap().is_empty());

        assert!(confined.write("folder-link/file", "x").is_err() && confined.write("locked", "x").is_err());
        confined.write("file-link", "x").unwrap();
        assert_eq!(fs::read_to_string(outside.join("file")).unwrap(), "12345");
    }
}
