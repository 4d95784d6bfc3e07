//! /dev, /proc and /sys, and the files that name the machine.

use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use cofferdam_wire::native::Blueprint;
use rustix::mount::MountAttrFlags;

use super::attach::{Detached, Links};
use super::during;

const DEVICES: [&str; 6] = [
    "/dev/full",
    "/dev/null",
    "/dev/random",
    "/dev/tty",
    "/dev/urandom",
    "/dev/zero",
];
const LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
];
const FROZEN: [&str; 5] = [
    "/proc/bus",
    "/proc/fs",
    "/proc/irq",
    "/proc/sys",
    "/proc/sysrq-trigger",
];
/// They tell of the host's memory, keys, timing or hardware.
const MASKED: [&str; 12] = [
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
];
const INERT: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID
    .union(MountAttrFlags::MOUNT_ATTR_NODEV)
    .union(MountAttrFlags::MOUNT_ATTR_NOEXEC);
const READ_ONLY: MountAttrFlags = INERT.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

pub(super) struct System {
    devices: Vec<Detached>,
    processes: Detached,
    kernel: Detached,
    /// What goes over the masked files. It is the host's own, so no mount inside can stand in for it.
    nulls: Vec<(&'static str, Detached)>,
}

impl System {
    /// The kernel gives these only while the host's own are in sight.
    pub(super) fn prepare() -> io::Result<Self> {
        let files = MASKED.into_iter().filter(|it| Path::new(it).is_file());
        let null = |path| Ok((path, device("/dev/null")?));
        Ok(Self {
            devices: DEVICES.into_iter().map(device).collect::<io::Result<_>>()?,
            processes: during("mount /proc", Detached::new("proc", &[], INERT))?,
            kernel: during("mount /sys", Detached::new("sysfs", &[], READ_ONLY))?,
            nulls: files.map(null).collect::<io::Result<_>>()?,
        })
    }

    /// What the shares may be mounted in.
    pub(super) fn attach_early(
        &self,
        Blueprint {
            hostname, shm_size, ..
        }: &Blueprint,
    ) -> io::Result<()> {
        let plain = MountAttrFlags::MOUNT_ATTR_NOSUID;
        put(
            &Detached::new("tmpfs", &["mode=755", "size=64m"], plain)?,
            "/dev",
        )?;
        for (mount, path) in self.devices.iter().zip(DEVICES) {
            put(mount, path)?;
        }
        put(
            &Detached::new("devpts", &["ptmxmode=0666", "mode=0620"], plain)?,
            "/dev/pts",
        )?;
        put(
            &Detached::new("tmpfs", &["mode=1777", &format!("size={shm_size}")], INERT)?,
            "/dev/shm",
        )?;
        LINKS
            .into_iter()
            .try_for_each(|(path, end)| symlink(end, path))?;
        put(&self.kernel, "/sys")?;
        // A kernel may lack either, and few programs miss them.
        for (kind, flags, path) in [
            ("mqueue", INERT, "/dev/mqueue"),
            ("cgroup2", READ_ONLY, "/sys/fs/cgroup"),
        ] {
            let _ = Detached::new(kind, &[], flags).and_then(|it| put(&it, path));
        }

        fs_err::create_dir_all("/etc")?;
        let hosts = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";
        let name = format!("{hostname}\n");
        for (path, text) in [
            ("/etc/hosts", hosts),
            ("/etc/hostname", &name),
            ("/etc/resolv.conf", "nameserver 127.0.0.1\n"),
        ] {
            if !is_file_of(path.as_ref(), text) {
                super::remove(path.as_ref())?;
                fs_err::write(path, text)?;
            }
        }
        Ok(())
    }

    /// Until /proc is there, no path leads to a descriptor of ours.
    pub(super) fn attach_last(self) -> io::Result<()> {
        put(&self.processes, "/proc")?;
        // As Docker has it, so that a server needs no capability for port 80.
        fs_err::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")?;
        for path in FROZEN.into_iter().filter(|it| Path::new(it).exists()) {
            let mount = Detached::copy_of(path.as_ref())?;
            mount.freeze()?;
            put(&mount, path)?;
        }
        for (path, null) in self
            .nulls
            .iter()
            .filter(|(path, _)| Path::new(path).exists())
        {
            put(null, path)?;
        }
        for path in MASKED.into_iter().filter(|it| Path::new(it).is_dir()) {
            put(&Detached::new("tmpfs", &[], READ_ONLY)?, path)?;
        }
        Ok(())
    }
}

/// A kept layer may have a pipe or a link there.
fn is_file_of(path: &Path, text: &str) -> bool {
    let fits = |it: std::fs::Metadata| it.is_file() && it.len() == text.len() as u64;
    path.symlink_metadata().is_ok_and(fits)
        && std::fs::read(path).is_ok_and(|it| it == text.as_bytes())
}

/// Root could change the mode of the host's own node. A read-only mount still lets a device be written.
fn device(path: &str) -> io::Result<Detached> {
    let mount = Detached::copy_of(path.as_ref())?;
    if rustix::fs::fstat(&mount)?.st_uid == 0 {
        mount.freeze()?;
    }
    Ok(mount)
}

fn put(mount: &Detached, path: &str) -> io::Result<()> {
    mount.attach(path.as_ref(), Links::Refused)
}
