//! Puts masks and guards in a sandbox that is running.
//!
//! This runs in a second container, which shares the sandbox's processes and lasts a moment. So the
//! sandbox's own never has the right to mount.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use cofferdam_wire::COVER_HIDDEN;
use rustix::fs::StatVfsMountFlags;
use rustix::mount::{self, MountFlags};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

const EMPTY: &str = "/.cofferdam/empty";

/// The sandbox's commands must be stopped, so that no path changes under it.
pub(crate) fn run(orders: &[String]) -> io::Result<()> {
    let file = |path| fs_err::metadata(path).map(|found| (found.dev(), found.ino()));
    // Otherwise that could be the host's first process.
    if file("/proc/1/exe")? != file("/proc/self/exe")? || std::process::id() == 1 {
        return Err(io::Error::other("the first process is no sandbox's guest"));
    }
    let theirs = File::open("/proc/1/ns/mnt")?;
    move_into_link_name_space(theirs.as_fd(), Some(LinkNameSpaceType::Mount))?;
    apply(orders)
}

/// In the sandbox's mount namespace.
pub(crate) fn apply(orders: &[impl AsRef<str>]) -> io::Result<()> {
    for order in orders.iter().map(AsRef::as_ref) {
        let path = Path::new(order.get(1..).unwrap_or_default());
        match path.canonicalize() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Ok(real) if real == path => cover(path, order.starts_with(COVER_HIDDEN))?,
            _ => return Err(io::Error::other("a link leads to it")),
        }
    }
    Ok(())
}

fn cover(path: &Path, hides: bool) -> io::Result<()> {
    if hides && path.is_dir() {
        return Ok(mount::mount(
            "tmpfs",
            path,
            "tmpfs",
            MountFlags::RDONLY,
            c"mode=0555",
        )?);
    }
    if hides {
        File::options()
            .append(true)
            .create(true)
            .custom_flags(libc::O_NOFOLLOW)
            .open(EMPTY)?;
    }
    mount::mount_bind_recursive(if hides { Path::new(EMPTY) } else { path }, path)?;
    // In a user namespace, a mount must keep these.
    let found = rustix::fs::statvfs(path)?.f_flag;
    let kept = [
        (StatVfsMountFlags::NOSUID, MountFlags::NOSUID),
        (StatVfsMountFlags::NODEV, MountFlags::NODEV),
        (StatVfsMountFlags::NOEXEC, MountFlags::NOEXEC),
    ];
    let kept = kept.into_iter().filter(|(had, _)| found.contains(*had));
    let flags = MountFlags::from_iter(kept.map(|(_, flag)| flag));
    Ok(mount::mount_remount(
        path,
        flags | MountFlags::BIND | MountFlags::RDONLY,
        "",
    )?)
}
