//! Gives up root. These calls act on one thread, so the process must have no other.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Gid, Uid, set_dumpable_behavior};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};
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

impl User {
    /// A service's root keeps the guest's capabilities.
    pub(crate) fn of_service(account: Account, mount_points: Vec<PathBuf>) -> Option<Self> {
        (account.uid != 0).then_some(Self {
            account,
            sudo: false,
            mount_points,
        })
    }
}

pub(crate) fn drop_to(User { account, sudo, .. }: &User) -> io::Result<()> {
    // A guest that has had no rights from the start is the user.
    if thread::capabilities(None)?.permitted.is_empty()
        && rustix::process::geteuid().as_raw() == account.uid
    {
        return Ok(thread::set_no_new_privs(true)?);
    }
    if !sudo {
        seal()?;
    }
    let (uid, gid) = (Uid::from_raw(account.uid), Gid::from_raw(account.gid));
    let groups: Vec<Gid> = account.groups.iter().copied().map(Gid::from_raw).collect();
    match thread::set_thread_groups(&groups) {
        // A namespace with one id has no other group, and lets nobody drop the host's.
        Err(Errno::PERM)
            if std::fs::read("/proc/self/setgroups").is_ok_and(|it| it == b"deny\n") => {}
        set => set?,
    }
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

/// For good, and for every command too.
pub(crate) fn give_up(capability: CapabilitySet) -> io::Result<()> {
    thread::remove_capability_from_bounding_set(capability)?;
    let mut sets = thread::capabilities(None)?;
    for set in [
        &mut sets.effective,
        &mut sets.permitted,
        &mut sets.inheritable,
    ] {
        set.remove(capability);
    }
    Ok(thread::set_capabilities(None, sets)?)
}

/// Without the right to trace, the guest can read of a process only what its owner can.
pub(crate) fn reading_as<T>((uid, gid): (u32, u32), read: impl FnOnce() -> T) -> T {
    #[allow(unsafe_code)]
    // SAFETY: they take numbers, and touch no memory.
    let take = |uid, gid| unsafe { (libc::setfsuid(uid), libc::setfsgid(gid)) };
    let (own_uid, own_gid) = take(uid, gid);
    let result = read();
    take(own_uid.cast_unsigned(), own_gid.cast_unsigned());
    // A change of ids resets it. It fails only for a wrong argument.
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    result
}

#[allow(unsafe_code)]
pub(crate) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: the table of descriptors stays shared, and the guest has one thread.
    Ok(unsafe { thread::unshare_unsafe(namespaces) }?)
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
