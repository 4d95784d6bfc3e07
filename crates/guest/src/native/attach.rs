//! Makes mounts apart from any path, and attaches them through descriptors.
//!
//! An image and a kept layer are hostile. So a point is looked up only once the host's root is gone,
//! never through a link of /proc's kind, and the mount goes on the very file that was found.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use cofferdam_wire::native::LINK_IN_THE_WAY;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::Errno;
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags,
};

use super::during;

const MAX_LINKS: u8 = 40;

pub(super) struct Detached(OwnedFd);

#[derive(Clone, Copy)]
pub(super) enum Links {
    Followed,
    Refused,
}

impl Detached {
    /// What is at `path`, with all that is mounted below it.
    pub(super) fn copy_of(path: &Path) -> io::Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE;
        Ok(Self(mount::open_tree(CWD, path, flags)?))
    }

    /// Each option is `NAME` or `NAME=VALUE`.
    pub(super) fn new(kind: &str, options: &[&str], flags: MountAttrFlags) -> io::Result<Self> {
        let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
        mount::fsconfig_set_string(&context, "source", kind)?;
        for option in options {
            match option.split_once('=') {
                Some((name, value)) => mount::fsconfig_set_string(&context, name, value)?,
                None => mount::fsconfig_set_flag(&context, *option)?,
            }
        }
        mount::fsconfig_create(&context)?;
        Ok(Self(mount::fsmount(
            &context,
            FsMountFlags::FSMOUNT_CLOEXEC,
            flags,
        )?))
    }

    /// With all that is mounted below it.
    #[allow(unsafe_code)]
    pub(super) fn freeze(&self) -> io::Result<()> {
        let change: [u64; 4] = [MountAttrFlags::MOUNT_ATTR_RDONLY.bits().into(), 0, 0, 0];
        let (mount, flags) = (self.0.as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
        // SAFETY: the path and the change outlive the call, which only reads them.
        let status = unsafe {
            libc::syscall(
                libc::SYS_mount_setattr,
                mount,
                c"".as_ptr(),
                flags,
                change.as_ptr(),
                size_of_val(&change),
            )
        };
        (status == 0)
            .then_some(())
            .ok_or_else(io::Error::last_os_error)
    }

    pub(super) fn attach(&self, target: &Path, links: Links) -> io::Result<()> {
        let is_folder = FileType::from_raw_mode(fs::fstat(&self.0)?.st_mode).is_dir();
        let flags =
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        let attached = make_point(target, is_folder, links, MAX_LINKS)
            .and_then(|point| mount::move_mount(&self.0, "", point, "", flags));
        match attached {
            Err(Errno::LOOP) => Err(misled(target)),
            other => during(format_args!("mount {}", target.display()), other),
        }
    }

    /// A later mount can change where a path's links lead, and leave this one in sight elsewhere.
    pub(super) fn check_is_at(&self, target: &Path) -> io::Result<()> {
        let identity = |file: &OwnedFd| {
            let wanted = StatxFlags::MNT_ID | StatxFlags::INO;
            fs::statx(file, "", AtFlags::EMPTY_PATH, wanted).map(|it| (it.stx_mnt_id, it.stx_ino))
        };
        let there = find(target, Links::Followed).and_then(|it| identity(&it));
        (there == Ok(identity(&self.0)?))
            .then_some(())
            .ok_or_else(|| misled(target))
    }
}

fn misled(target: &Path) -> io::Error {
    io::Error::other(format!("{LINK_IN_THE_WAY} {}", target.display()))
}

impl AsFd for Detached {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn find(path: &Path, links: Links) -> Result<OwnedFd, Errno> {
    let barred = match links {
        Links::Followed => ResolveFlags::NO_MAGICLINKS,
        Links::Refused => ResolveFlags::NO_SYMLINKS,
    };
    fs::openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        barred,
    )
}

fn make_point(
    path: &Path,
    is_folder: bool,
    links: Links,
    links_left: u8,
) -> Result<OwnedFd, Errno> {
    let (Err(Errno::NOENT), Some(parent), Some(name)) =
        (find(path, links), path.parent(), path.file_name())
    else {
        return find(path, links);
    };
    let folder = make_point(parent, true, links, links_left)?;
    if let Ok(end) = fs::readlinkat(&folder, name, Vec::new()) {
        let end = parent.join(&*end.to_string_lossy());
        return make_point(
            &end,
            is_folder,
            links,
            links_left.checked_sub(1).ok_or(Errno::LOOP)?,
        );
    }
    let made = match is_folder {
        true => fs::mkdirat(&folder, name, Mode::from_raw_mode(0o755)),
        false => fs::mknodat(
            &folder,
            name,
            FileType::RegularFile,
            Mode::from_raw_mode(0o644),
            0,
        ),
    };
    // Another container may share that folder.
    made.or_else(|error| {
        if error == Errno::EXIST {
            Ok(())
        } else {
            Err(error)
        }
    })?;
    find(path, links)
}
