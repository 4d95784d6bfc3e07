//! Gives the user what root has left in the host's folders, and takes the setuid bits off it.
//!
//! Commands may be running, so each step goes from a folder that is open, and follows no link.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Stat, Uid};

const CAREFUL: OFlags = OFlags::NOFOLLOW
    .union(OFlags::NONBLOCK)
    .union(OFlags::CLOEXEC);
const MAX_DEPTH: usize = 512;

pub(crate) struct Handback {
    tops: Vec<PathBuf>,
    /// Other mounts, which are not ours to change.
    skipped: Vec<PathBuf>,
    owner: (u32, u32),
    /// What has not changed since then is the host's own. In seconds.
    began: u64,
}

impl Handback {
    pub(crate) fn new(tops: Vec<PathBuf>, mut skipped: Vec<PathBuf>, owner: (u32, u32)) -> Self {
        skipped.retain(|path| !tops.contains(path));
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let began = now.unwrap_or_default().as_secs();
        Self {
            tops,
            skipped,
            owner,
            began,
        }
    }

    pub(crate) fn run(&self) {
        let is_inner = |top: &&PathBuf| {
            top.ancestors()
                .skip(1)
                .any(|it| self.tops.iter().any(|top| top == it))
        };
        for top in self.tops.iter().filter(|top| !is_inner(top)) {
            // What cannot be opened cannot have been written either.
            let _ = fs::open("/", CAREFUL | OFlags::DIRECTORY, Mode::empty())
                .map(|root| self.visit(&root, top.as_os_str(), top));
        }
    }

    fn walk(&self, folder: &OwnedFd, path: &Path) {
        for entry in fs::Dir::read_from(folder).into_iter().flatten().flatten() {
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                // It may have gone meanwhile, or be read-only.
                let _ = self.visit(folder, name, &path.join(name));
            }
        }
    }

    fn visit(&self, folder: &OwnedFd, name: &OsStr, path: &Path) -> io::Result<()> {
        let found = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let kind = FileType::from_raw_mode(found.st_mode);
        if self.is_new(&found) && !self.skipped.iter().any(|it| it == path) {
            let (uid, gid) = self.owner;
            if found.st_uid != uid {
                let (uid, gid) = (Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)));
                fs::chownat(folder, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW)?;
            }
            if kind == FileType::RegularFile && found.st_mode & 0o6000 != 0 {
                let file = fs::openat(folder, name, CAREFUL, Mode::empty())?;
                fs::fchmod(file, Mode::from_raw_mode(found.st_mode & 0o777))?;
            }
        }
        if kind == FileType::Directory
            && path.iter().count() < MAX_DEPTH
            && !self.skipped.iter().any(|it| it == path)
        {
            let below = fs::openat(folder, name, CAREFUL | OFlags::DIRECTORY, Mode::empty())?;
            self.walk(&below, path);
        }
        Ok(())
    }

    fn is_new(&self, found: &Stat) -> bool {
        u64::try_from(found.st_ctime).is_ok_and(|changed| changed + 1 >= self.began)
    }
}
