//! Git's own way to change a file: write `NAME.lock`, which keeps other gits out, and rename it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Confined, files};
use rustix::fs::{AtFlags, OFlags, renameat, unlinkat};

/// Dropping it changes nothing.
pub(crate) struct LockFile {
    folder: Confined,
    name: OsString,
    /// `None` once it has become the file.
    lock: Option<PathBuf>,
    pub(crate) file: File,
}

pub(crate) fn write(
    top: &Confined,
    path: impl AsRef<Path>,
    content: impl AsRef<[u8]>,
) -> io::Result<()> {
    LockFile::take(top, path)?.commit(content.as_ref(), None)
}

impl LockFile {
    /// Fails with [`io::ErrorKind::AlreadyExists`] while someone else has it.
    pub(crate) fn take(top: &Confined, path: impl AsRef<Path>) -> io::Result<Self> {
        let (folder, name) = top.parent_of(path.as_ref(), true)?;
        let lock = Path::new(name).with_added_extension("lock");
        let file = folder.open_file(&lock, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
        Ok(Self {
            folder,
            name: name.to_owned(),
            lock: Some(lock),
            file,
        })
    }

    pub(crate) fn commit(mut self, content: &[u8], modified: Option<SystemTime>) -> io::Result<()> {
        self.file.write_all(content)?;
        if let Some(time) = modified {
            self.file.set_modified(time)?;
        }
        // Git leaves an empty folder where `a/b` was, in the way of `a`. Usually there is none.
        let _ = unlinkat(&self.folder, &self.name, AtFlags::REMOVEDIR);
        if let Some(lock) = &self.lock {
            renameat(&self.folder, lock, &self.folder, &self.name)?;
        }
        self.lock = None;
        Ok(())
    }

    pub(crate) fn delete(self) -> io::Result<()> {
        files::optional(self.folder.remove(&self.name)).map(drop)
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        if let Some(lock) = &self.lock {
            self.folder.remove(lock).or_log("remove a lock file");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn nothing_is_written_through_a_link() {
        let [inside, outside] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let victim = outside.path().join("file");
        fs::write(&victim, "kept").unwrap();
        symlink(outside.path(), inside.path().join("folder-link")).unwrap();
        symlink(&victim, inside.path().join("file-link")).unwrap();
        symlink(&victim, inside.path().join("locked.lock")).unwrap();

        let top = Confined::open(inside.path()).unwrap();
        assert!(
            write(&top, "folder-link/file", "x").is_err() && write(&top, "locked", "x").is_err()
        );
        write(&top, "file-link", "x").unwrap();
        assert_eq!(fs::read_to_string(victim).unwrap(), "kept");
    }
}
