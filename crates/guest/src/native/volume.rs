//! Gives an empty volume what the image has in its place.

use std::collections::HashMap;
use std::fs::{File, FileTimes, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode, OFlags};
use rustix::process::fchdir;

use super::attach::Detached;

/// The first copy of each inode that has several names.
type Linked = HashMap<(u64, u64), PathBuf>;

/// No share may be attached yet, or a link could lead to a file of the host's that is to be hidden.
pub(super) fn fill(volume: &Detached, target: &Path) -> io::Result<()> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let top = File::from(fs::openat(volume, ".", flags, Mode::empty())?);
    let Some(real) = target.canonicalize().ok().filter(|it| it.is_dir()) else {
        return Ok(());
    };
    // Another service may have the same volume.
    top.lock()?;
    if fs::Dir::read_from(&top)?.nth(2).is_some() {
        return Ok(());
    }
    fchdir(&top)?;
    copy_folder(&real, ".".as_ref(), &mut Linked::new())?;
    std::env::set_current_dir("/")
}

/// Sockets and pipes are left out.
fn copy_folder(from: &Path, to: &Path, linked: &mut Linked) -> io::Result<()> {
    for entry in fs_err::read_dir(from)? {
        let entry = entry?;
        let (found, copy) = (entry.metadata()?, to.join(entry.file_name()));
        let inode = (found.dev(), found.ino());
        if found.is_dir() {
            fs_err::create_dir(&copy)?;
            copy_folder(&entry.path(), &copy, linked)?;
        } else if found.is_symlink() {
            symlink(fs_err::read_link(entry.path())?, &copy)?;
            lchown(&copy, Some(found.uid()), Some(found.gid()))?;
        } else if let Some(first) = linked.get(&inode) {
            fs_err::hard_link(first, &copy)?;
        } else if found.is_file() {
            let mut file = File::create_new(&copy)?;
            io::copy(&mut File::open(entry.path())?, &mut file)?;
            describe(&file, &found)?;
            linked.extend((found.nlink() > 1).then_some((inode, copy)));
        }
    }
    describe(&File::open(to)?, &fs_err::metadata(from)?)
}

/// The owner comes first, since a change of it clears setuid.
fn describe(copy: &File, original: &Metadata) -> io::Result<()> {
    std::os::unix::fs::fchown(copy, Some(original.uid()), Some(original.gid()))?;
    copy.set_permissions(original.permissions())?;
    copy.set_times(FileTimes::new().set_modified(original.modified()?))
}
