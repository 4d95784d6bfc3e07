//! Files in the workspace, reached through no link: another sandbox may still be writing there.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use cofferdam_store::Confined;
use rustix::fs::{self, FileType, Mode};

use crate::disk;

const SMALL: u64 = 1 << 20;

/// The workspace or a folder in it. Its methods take absolute paths below it.
pub(super) struct Tree {
    pub(super) path: PathBuf,
    pub(super) top: Confined,
}

impl Tree {
    pub(super) fn open(workspace: &Path) -> io::Result<Self> {
        Ok(Self {
            top: Confined::open(workspace)?,
            path: workspace.to_owned(),
        })
    }

    /// Any other path stays absolute, and so is refused.
    pub(super) fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.path).unwrap_or(path)
    }

    pub(super) fn folder(&self, path: &Path) -> io::Result<Self> {
        Ok(Self {
            top: self.top.folder(self.relative(path))?,
            path: path.to_owned(),
        })
    }

    /// The folder that holds `path`, made writable, and the name in it.
    pub(super) fn writable_parent<'a>(&self, path: &'a Path) -> io::Result<(Confined, &'a OsStr)> {
        let (folder, name) = self.top.parent_of(self.relative(path), false)?;
        let mode = Mode::from_raw_mode(fs::fstat(&folder)?.st_mode);
        if !mode.contains(Mode::RWXU) {
            fs::fchmod(&folder, mode | Mode::RWXU)?;
        }
        Ok((folder, name))
    }

    /// Gives the owner back access that a sandbox may have taken away.
    pub(super) fn grant(&self, path: &Path, needed: Mode) -> io::Result<()> {
        let (folder, name) = self.top.parent_of(self.relative(path), false)?;
        let found = folder.stat(name)?;
        let mode = Mode::from_raw_mode(found.st_mode);
        let is_link = FileType::from_raw_mode(found.st_mode) == FileType::Symlink;
        if mode.contains(needed) || is_link || found.st_uid != rustix::process::geteuid().as_raw() {
            return Ok(());
        }
        set_mode(&folder, name, mode | needed)
    }

    pub(super) fn holds(&self, path: &Path) -> bool {
        self.top.stat(self.relative(path)).is_ok()
    }

    /// `None` for all but a small regular file.
    pub(super) fn read_small(&self, path: &Path) -> Option<Vec<u8>> {
        self.top.read(self.relative(path), SMALL).ok()?
    }

    /// It changes with the file, and a sandbox cannot set it back.
    pub(super) fn change_key(&self, path: &Path) -> String {
        let found = self.top.stat(self.relative(path)).ok();
        let found = found.map(|it| (it.st_ino, it.st_size, it.st_ctime, it.st_ctime_nsec));
        disk::digest(format!("{path:?} {found:?}").as_bytes())
    }

    pub(super) fn content_key(&self, path: &Path) -> String {
        let link = || {
            Some(
                [
                    b"\0",
                    disk::bytes_of(&self.top.read_link(self.relative(path)).ok()?),
                ]
                .concat(),
            )
        };
        match self.read_small(path).or_else(link) {
            Some(content) => disk::digest(&content),
            None => self.change_key(path),
        }
    }
}

/// Linux's `fchmodat` follows a link, so the file is reached by a descriptor that needs no access.
#[cfg(target_os = "linux")]
fn set_mode(folder: &Confined, name: &OsStr, mode: Mode) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::OFlags;

    let file = fs::openat(
        folder,
        name,
        OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    Ok(fs::chmod(
        format!("/proc/self/fd/{}", file.as_raw_fd()),
        mode,
    )?)
}

#[cfg(not(target_os = "linux"))]
fn set_mode(folder: &Confined, name: &OsStr, mode: Mode) -> io::Result<()> {
    Ok(fs::chmodat(
        folder,
        name,
        mode,
        fs::AtFlags::SYMLINK_NOFOLLOW,
    )?)
}
