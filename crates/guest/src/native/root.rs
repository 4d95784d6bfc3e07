//! Gives the container its root: the image's layers under one of its own, and then the shares.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use cofferdam_wire::OWN_FOLDER;
use cofferdam_wire::native::{Blueprint, LAYER, Share, Shared};
use rustix::fs::{self, Mode, OFlags};
use rustix::mount::{self, MountAttrFlags, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process::pivot_root;

use super::attach::{Detached, Links};
use super::system::System;
use super::{during, ids, volume};

pub(super) const WORK: &str = "work";
/// Where the root is put together. It stays empty on the host, and so is a layer too.
const EMPTY: &str = "empty";

pub(super) fn enter(folder: &Path, blueprint: &Blueprint) -> io::Result<()> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    during(
        "part from the host's mounts",
        mount::mount_change("/", private),
    )?;
    // As the host's user, who may be the only one that can reach them.
    let mut shares = Vec::new();
    for share in &blueprint.shares {
        shares.push((
            share,
            during(
                format_args!("mount {}", share.target.display()),
                open(share, folder),
            )?,
        ));
    }
    let open_folder = |path: &Path| {
        during(
            format_args!("open {}", path.display()),
            fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()),
        )
    };
    let layers = blueprint
        .layers
        .iter()
        .rev()
        .map(|it| open_folder(it))
        .collect::<io::Result<Vec<_>>>()?;
    std::env::set_current_dir(folder)?;
    ids::become_root(&blueprint.ids)?;
    let system = System::prepare()?;
    during("mount the image", overlay(&layers))?;

    std::env::set_current_dir(EMPTY)?;
    pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")?;
    for (share, mount) in &shares {
        if let Shared::Volume(_) = share.source {
            let what = format_args!("fill the volume at {}", share.target.display());
            during(what, volume::fill(mount, &share.target))?;
        }
    }
    system.attach_early(blueprint)?;
    for (share, mount) in &shares {
        attach(share, mount)?;
    }
    system.attach_last()?;
    shares
        .iter()
        .try_for_each(|(share, mount)| mount.check_is_at(&share.target))
}

fn open(share: &Share, folder: &Path) -> io::Result<Detached> {
    match &share.source {
        Shared::Host(path) => Detached::copy_of(path),
        Shared::Volume(path) => {
            fs_err::create_dir_all(folder.join(path))?;
            Detached::copy_of(&folder.join(path))
        }
        Shared::Memory(options) => {
            let mut flags = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
            // As an engine does.
            flags.set(
                MountAttrFlags::MOUNT_ATTR_NOEXEC,
                options.iter().all(|it| it != "exec"),
            );
            let own = options
                .iter()
                .map(String::as_str)
                .filter(|it| it.contains('='));
            Detached::new("tmpfs", &Vec::from_iter(own), flags)
        }
    }
}

fn attach(share: &Share, mount: &Detached) -> io::Result<()> {
    if share.read_only {
        during("make a mount read-only", mount.freeze())?;
    }
    let links = match share.target.starts_with(OWN_FOLDER) {
        true => Links::Refused,
        false => Links::Followed,
    };
    mount.attach(&share.target, links)
}

/// In the container's folder. `layers` has the highest first.
fn overlay(layers: &[OwnedFd]) -> io::Result<()> {
    // The kernel leaves this against a mount after a crash of the machine, when files may be cut short.
    super::remove(&Path::new(WORK).join("work/incompat"))?;
    for name in [LAYER, WORK, EMPTY] {
        fs_err::create_dir_all(name)?;
    }
    let lower = String::from_iter(
        layers
            .iter()
            .map(|it| format!("/proc/self/fd/{}:", it.as_raw_fd())),
    );
    // Without `volatile`, the exit would wait until the whole disk is synced.
    let options =
        format!("lowerdir={lower}{EMPTY},upperdir={LAYER},workdir={WORK},userxattr,volatile");
    Ok(mount::mount(
        "overlay",
        EMPTY,
        "overlay",
        MountFlags::empty(),
        CString::new(options)?.as_c_str(),
    )?)
}
