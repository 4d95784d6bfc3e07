//! Removes a tree with a few descriptors and little stack, however deep a sandbox has made it.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

/// A folder below this is moved to the top, and removed from there.
const DEPTH: usize = 16;

pub(super) fn remove(path: &Path) -> io::Result<()> {
    let top = open(fs::CWD, &CString::new(path.as_os_str().as_bytes())?)?;
    while empty(top.as_fd(), top.as_fd(), 0)? {}
    std::fs::remove_dir(path)
}

/// Go's module cache, for one, has folders that nobody may write to.
fn open(parent: BorrowedFd<'_>, name: &CStr) -> io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let open = || fs::openat(parent, name, flags, Mode::empty());
    let folder = match open() {
        // A link would have given another error.
        Err(Errno::ACCESS) => {
            fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty()).and_then(|()| open())
        }
        opened => opened,
    }?;
    if !Mode::from_raw_mode(fs::fstat(&folder)?.st_mode).contains(Mode::RWXU) {
        // Another user's folder may be empty, and need no change.
        let _ = fs::fchmod(&folder, Mode::RWXU);
    }
    Ok(folder)
}

/// Returns whether it has moved anything to `top`.
fn empty(top: BorrowedFd<'_>, folder: BorrowedFd<'_>, depth: usize) -> io::Result<bool> {
    let mut moved = false;
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        let mut remove = || {
            let kind = match entry.file_type() {
                FileType::Unknown => FileType::from_raw_mode(
                    fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode,
                ),
                kind => kind,
            };
            if kind != FileType::Directory {
                return Ok(fs::unlinkat(folder, name, AtFlags::empty())?);
            }
            let below = open(folder, name)?;
            if depth == DEPTH {
                moved = true;
                let place = format!("deep-{:016x}", fastrand::u64(..));
                return Ok(fs::renameat(folder, name, top, place)?);
            }
            moved |= empty(top, below.as_fd(), depth + 1)?;
            Ok(fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?)
        };
        super::optional(remove())?;
    }
    Ok(moved)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_and_locked_tree_goes_and_what_it_links_to_stays() {
        let scratch = tempfile::tempdir().unwrap();
        let [tree, kept] = ["tree", "kept"].map(|name| scratch.path().join(name));
        std::fs::create_dir(&tree).unwrap();
        std::fs::create_dir_all(kept.join("inner")).unwrap();
        let mut folder = OwnedFd::from(std::fs::File::open(&tree).unwrap());
        for _ in 0..3000 {
            fs::mkdirat(&folder, "d", Mode::RWXU).unwrap();
            let below = open(folder.as_fd(), c"d").unwrap();
            fs::fchmod(std::mem::replace(&mut folder, below), Mode::empty()).unwrap();
        }
        fs::symlinkat(&kept, &folder, "link").unwrap();
        // A call for each level would not fit.
        let remover = std::thread::Builder::new().stack_size(128 << 10);
        let removed = remover.spawn(move || remove(&tree)).unwrap();
        removed.join().unwrap().unwrap();
        assert_eq!(
            Vec::from_iter(crate::files::children(scratch.path())),
            std::slice::from_ref(&kept)
        );
        assert!(kept.join("inner").exists());
    }
}
