//! Gives up root. These calls act on one thread, so the process must have no other.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use rustix::io::Errno;
use rustix::process::{Gid, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) name: OsString,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) groups: Vec<u32>,
}

/// Who commands run as, and what that user can reach.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct User {
    pub(crate) account: Account,
    /// Whether a setuid program can still bring root back.
    pub(crate) sudo: bool,
    #[serde(skip)]
    pub(crate) mount_points: Vec<PathBuf>,
}

pub(crate) fn drop_to(User { account, sudo, .. }: &User) -> io::Result<()> {
    if !sudo {
        seal()?;
    }
    let (uid, gid) = (Uid::from_raw(account.uid), Gid::from_raw(account.gid));
    let groups: Vec<Gid> = account.groups.iter().copied().map(Gid::from_raw).collect();
    thread::set_thread_groups(&groups)?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)?;
    let none = CapabilitySet::empty();
    Ok(thread::set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )?)
}

/// With an empty bounding set, even uid 0 gains no capability from exec.
fn seal() -> io::Result<()> {
    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit))
        {
            Err(Errno::INVAL) => break,
            removed => removed?,
        }
    }
    Ok(thread::set_no_new_privs(true)?)
}
