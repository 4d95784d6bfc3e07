//! Enters a user namespace.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use cofferdam_wire::native::{Ids, NO_NAMESPACE, ROLE};
use rustix::process::{Gid, Uid, getegid, geteuid};
use rustix::thread::{self, UnshareFlags};

use crate::privileges::unshare;

pub(super) const MAP: &str = "map";
const IDS: u32 = 65_536;
const WHOLE: &str = "0 0 4294967295";

/// The process then has every capability there, and still the host's user's ids.
pub(super) fn enter(ids: &Ids) -> io::Result<()> {
    try_enter(ids).map_err(|why| io::Error::other(format!("{NO_NAMESPACE}: {why}")))
}

fn try_enter(ids: &Ids) -> io::Result<()> {
    let own = [geteuid().as_raw(), getegid().as_raw()];
    // Only a process outside can give a namespace more than one id.
    let helpers = match ids {
        Ids::All => vec![
            ["uid_map", WHOLE].map(Into::into),
            ["gid_map", WHOLE].map(Into::into),
        ],
        Ids::Subordinate {
            first_uid,
            first_gid,
            mappers,
        } => {
            let each = mappers.iter().zip([first_uid, first_gid]).zip(own);
            each.map(|((mapper, first), own)| [mapper.display().to_string(), around(own, *first)])
                .collect()
        }
        Ids::Own | Ids::OwnAsRoot => Vec::new(),
    };
    let start = |words: &[String; 2]| {
        let mut helper = Command::new("/proc/self/exe");
        helper
            .args([ROLE, MAP])
            .args(words)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
    };
    let mut helpers = helpers.iter().map(start).collect::<io::Result<Vec<_>>>()?;
    unshare(UnshareFlags::NEWUSER)?;
    if helpers.is_empty() {
        fs_err::write("/proc/self/setgroups", "deny")?;
        for (kind, own) in ["uid", "gid"].into_iter().zip(own) {
            let inside = if *ids == Ids::Own { own } else { 0 };
            fs_err::write(
                format!("/proc/self/{kind}_map"),
                format!("{inside} {own} 1"),
            )?;
        }
    }
    for helper in &mut helpers {
        if let Some(mut input) = helper.stdin.take() {
            input.write_all(b"\n")?;
        }
    }
    for mut helper in helpers {
        if !helper.wait()?.success() {
            return Err(io::Error::other("its ids were not mapped"));
        }
    }
    // Ubuntu makes the namespace, and then denies what it is for.
    unshare(UnshareFlags::NEWUTS)
}

/// The user's own id stands for itself, so that the worktree's files are the commands' own.
fn around(own: u32, first: u32) -> String {
    let below = own.min(IDS);
    let above = IDS.saturating_sub(own.saturating_add(1));
    let next = below.saturating_add(1);
    let lines = [
        [0, first, below],
        [own, own, 1],
        [next, first.saturating_add(next), above],
    ];
    let numbers = lines.into_iter().filter(|[.., count]| *count > 0).flatten();
    Vec::from_iter(numbers.map(|it| it.to_string())).join(" ")
}

/// A helper's side. It gets a byte once its parent has the namespace, and none if that was refused.
pub(super) fn write_maps(words: &[&str]) -> io::Result<()> {
    if io::stdin().read(&mut [0])? == 0 {
        return Ok(());
    }
    let parent = std::os::unix::process::parent_id();
    match *words {
        [file @ ("uid_map" | "gid_map"), map] => {
            fs_err::write(format!("/proc/{parent}/{file}"), map)
        }
        [mapper, map] => Err(Command::new(mapper)
            .arg(parent.to_string())
            .args(map.split(' '))
            .exec()),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    }
}

/// With one id there is no other to take.
pub(super) fn become_root(ids: &Ids) -> io::Result<()> {
    if let Ids::All | Ids::Subordinate { .. } = ids {
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(Gid::ROOT, Gid::ROOT, Gid::ROOT)?;
        thread::set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_of_an_image_is_mapped_around_the_users_own() {
        assert_eq!(
            around(1000, 100_000),
            "0 100000 1000 1000 1000 1 1001 101001 64535"
        );
        assert_eq!(around(70_000, 100_000), "0 100000 65536 70000 70000 1");
        assert_eq!(around(0, 100_000), "0 0 1 1 100001 65535");
    }
}
