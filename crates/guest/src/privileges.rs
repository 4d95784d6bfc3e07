//! Gives up root. These calls act on one thread, so the process must have no other.

use std::io;

use rustix::io::Errno;
use rustix::process::{Gid, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::account::Account;

/// With `sudo`, a setuid program can still bring root back.
pub(crate) fn drop_to(account: &Account, sudo: bool) -> io::Result<()> {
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
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?)
}

/// With an empty bounding set, even uid 0 gains no capability from exec.
fn seal() -> io::Result<()> {
    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            Err(Errno::INVAL) => break,
            removed => removed?,
        }
    }
    Ok(thread::set_no_new_privs(true)?)
}
