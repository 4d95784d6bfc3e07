//! Moves the guest of the private engine's container into a user namespace.
//!
//! That container has an unmasked /proc, without which no inner container could mount its own. The
//! kernel's settings there belong to the machine's root, so no process of that uid may remain.

pub(crate) mod runc;

use std::io::{self, Read};
use std::os::unix::fs::lchown;
use std::process::{Command, Stdio};

use cofferdam_wire::Environment;
use cofferdam_wire::service::ENGINE_DATA;
use rustix::mount::{self, MountPropagationFlags};
use rustix::process::{DumpableBehavior, Gid, Uid, set_dumpable_behavior};
use rustix::thread::{self, UnshareFlags};

use crate::privileges::unshare;

pub(crate) const MAP_ROLE: &str = "map";
/// Far above the ids that people, and their own subordinate ranges, have.
const SPARE: u32 = 1_900_000_000;
const IDS: u32 = 65_536;
const OWN_FOLDERS: [&str; 4] = [ENGINE_DATA, "/run", "/etc/docker", "/opt/containerd"];

/// Returns the ids that `owner`, the host's user, has inside, if any.
pub(crate) fn enter(owner: (u32, u32), env: &mut Environment) -> io::Result<Option<(u32, u32)>> {
    let read = |kind| fs_err::read_to_string(format!("/proc/self/{kind}_map"));
    let (users, groups) = (
        Map::of(&read("uid")?, owner.0),
        Map::of(&read("gid")?, owner.1),
    );
    for folder in OWN_FOLDERS {
        fs_err::create_dir_all(folder)?;
        lchown(folder, Some(users.root), Some(groups.root))?;
    }
    // The last engine was ended with its container, and these would name processes that are gone.
    for left in ["/run/docker", "/run/containerd"] {
        let _ = std::fs::remove_dir_all(left);
    }
    let _ = std::fs::remove_file("/run/docker.pid");
    runc::install(env)?;
    // Only a process outside the namespace can give it more than one id.
    let mut helper = Command::new("/proc/self/exe")
        .args([MAP_ROLE, &users.text, &groups.text])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()?;
    let refused = |why| io::Error::other(format!("cannot make a user namespace: {why}"));
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS).map_err(refused)?;
    if !helper.wait()?.success() {
        return Err(refused(io::ErrorKind::PermissionDenied.into()));
    }
    become_root().map_err(refused)?;
    // A change of ids resets it.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    Ok((users.root == owner.0).then_some((0, 0)))
}

fn become_root() -> io::Result<()> {
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(Gid::ROOT, Gid::ROOT, Gid::ROOT)?;
    thread::set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT)?;
    let shared = MountPropagationFlags::SHARED | MountPropagationFlags::REC;
    Ok(mount::mount_change("/", shared)?)
}

/// The helper's side. Its input closes when the guest has its namespace.
pub(crate) fn write_maps(users: &str, groups: &str) -> io::Result<()> {
    io::stdin().read_to_end(&mut Vec::new())?;
    let guest = std::os::unix::process::parent_id();
    fs_err::write(format!("/proc/{guest}/uid_map"), users)?;
    fs_err::write(format!("/proc/{guest}/gid_map"), groups)
}

#[derive(Debug, PartialEq)]
struct Map {
    /// What 0 stands for.
    root: u32,
    text: String,
}

impl Map {
    /// `outer` is the container's own. Root inside is the host's user, unless that is the machine's
    /// root.
    fn of(outer: &str, owner: u32) -> Self {
        let numbers = Vec::from_iter(
            outer
                .split_whitespace()
                .filter_map(|it| it.parse::<u32>().ok()),
        );
        let mut spare = Vec::from_iter(numbers.chunks_exact(3).map(|it| (it[0], it[2])));
        let mut root = owner;
        if spare == [(0, u32::MAX)] {
            spare = vec![(SPARE + 1, IDS)];
            root = if owner == 0 { SPARE } else { owner };
        }
        // A rootless engine's ids are all the user's, and that user's own has a line to itself.
        spare.retain(|(first, count)| !(*first..first.saturating_add(*count)).contains(&root));
        let (mut text, mut next) = (format!("0 {root} 1\n"), 1_u32);
        for (first, count) in spare {
            text += &format!("{next} {first} {count}\n");
            next = next.saturating_add(count);
        }
        Self { root, text }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_inside_is_the_user_but_never_the_machines_root() {
        let whole = "         0          0 4294967295\n";
        assert_eq!(Map::of(whole, 1000).text, "0 1000 1\n1 1900000001 65536\n");
        assert_eq!(
            Map::of(whole, 0).text,
            "0 1900000000 1\n1 1900000001 65536\n"
        );
        let docker = "0 1000 1\n1 100000 65536\n";
        assert_eq!(Map::of(docker, 0).text, "0 0 1\n1 1 65536\n");
        let podman = "0 1 1000\n1000 0 1\n1001 1001 64536\n";
        assert_eq!(
            Map::of(podman, 1000).text,
            "0 1000 1\n1 0 1000\n1001 1001 64536\n"
        );
    }
}
