//! What else could lead out of the container: links, namespaces, capabilities, sockets and disks.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use cofferdam_wire::walls::{self, Walls};
use rustix::fs::FileType;
use rustix::thread::{CapabilitySet, capability_is_in_bounding_set};

use super::mounts::{Disk, View};
use super::read;

const KERNEL_SETTINGS: [&str; 3] = ["/proc/sys", "/proc/sysrq-trigger", "/sys"];

/// Those that any kind of kernel shows.
pub(super) fn around(walls: &Walls, disk: &Disk<'_>) -> Vec<String> {
    let mut causes = Vec::new();
    if walls.host_boot.is_some() && walls.host_boot == walls::boot_id() {
        if walls.own_kernel {
            causes.push(
                "it runs on the host's kernel, and not under the runtime that was named".into(),
            );
        }
        for theirs in &walls.host_namespaces {
            let kind = theirs.split(':').next().unwrap_or_default();
            if walls::namespace(kind).as_ref() == Some(theirs) {
                causes.push(format!("it shares the host's {kind} namespace"));
            }
        }
    }
    if walls.offline {
        causes.extend(links(&read));
    }
    if walls.first_process && std::process::id() != 1 {
        causes.push("it has no process namespace of its own".into());
    }
    if let Some(allowed) = walls
        .capabilities
        .as_ref()
        .filter(|_| !disk.table.is_sysbox())
    {
        causes.extend(capabilities(allowed));
    }
    if walls.nothing_added {
        // What is in one of our mounts was given with it.
        let is_ours = |point: &Path| {
            let holds =
                |top: &Path| point.starts_with(top.canonicalize().as_deref().unwrap_or(top));
            walls.mounts.iter().any(|it| holds(&it.target))
        };
        let is_known = |point: &Path| {
            let tops = walls.mounts.iter().map(|it| it.target.as_path());
            (tops.chain(["/proc", "/sys"].map(Path::new))).any(|top| point.starts_with(top))
        };
        let is_socket = |point| disk.look(point).is_ok_and(|it| it.kind == FileType::Socket);
        let sockets = disk
            .table
            .points()
            .filter(|it| !is_known(it) && is_socket(it) && !is_ours(it));
        causes
            .extend(sockets.map(|it| format!("the engine has added the socket {}", it.display())));
    }
    causes
}

/// Those that matter where the kernel is not the sandbox's alone.
pub(super) fn through_kernel(walls: &Walls, disk: &Disk<'_>) -> Vec<String> {
    let mut causes = Vec::new();
    if walls.fixed_kernel {
        let is_writable = |path: &&str| disk.look(path.as_ref()).is_ok_and(|it| !it.read_only);
        let writable = KERNEL_SETTINGS.into_iter().filter(is_writable);
        causes.extend(writable.map(|path| format!("{path} is not read-only")));
    }
    if walls.nothing_added {
        let devices = std::fs::read_dir("/dev").into_iter().flatten().flatten();
        let disks = devices.filter(|it| it.file_type().is_ok_and(|kind| kind.is_block_device()));
        causes.extend(
            disks.map(|it| format!("the engine has added the disk {}", it.path().display())),
        );
    }
    causes
}

/// Some kernels put a tunnel or two in every namespace, and leave them down.
fn links(read: &dyn Fn(&str) -> Option<String>) -> Vec<String> {
    const UP: u32 = 1;
    let Some(table) = read("/proc/net/dev") else {
        return vec!["its network links cannot be listed".into()];
    };
    let is_down = |name: &str| {
        let flags = read(&format!("/sys/class/net/{name}/flags")).unwrap_or_default();
        u32::from_str_radix(flags.trim().trim_start_matches("0x"), 16).is_ok_and(|it| it & UP == 0)
    };
    let names = table
        .lines()
        .filter_map(|line| Some(line.split_once(':')?.0.trim()));
    let open = names.filter(|name| *name != "lo" && !is_down(name));
    open.map(|name| format!("it has the network link {name}"))
        .collect()
}

fn capabilities(allowed: &[String]) -> Option<String> {
    let is_extra = |(name, capability): &(&str, CapabilitySet)| {
        allowed.iter().all(|it| it != name)
            && capability_is_in_bounding_set(*capability) == Ok(true)
    };
    let extra = CapabilitySet::all().iter_names().filter(is_extra);
    let extra = Vec::from_iter(extra.map(|(name, _)| name)).join(", ");
    (!extra.is_empty()).then(|| format!("it has the capabilities {extra}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_counts_unless_it_is_known_to_be_down() {
        let read = |path: &str| match path {
            "/proc/net/dev" => {
                Some("Inter-|\n face |\n  lo: 0\n tunl0: 0\n eth0: 0\n eth1: 0\n".into())
            }
            "/sys/class/net/tunl0/flags" => Some("0x80\n".into()),
            "/sys/class/net/eth0/flags" => Some("0x1003\n".into()),
            _ => None,
        };
        let expected = ["eth0", "eth1"].map(|it| format!("it has the network link {it}"));
        assert_eq!(links(&read), expected);
        assert_eq!(links(&|_| None).len(), 1);
    }
}
