//! The walls that need no mount: descriptors, Landlock, the filter of system calls, and capabilities.

use std::collections::BTreeMap;
use std::io;

use cofferdam_wire::native::{Argument, Blueprint, Calls, Ids};
use landlock::{
    ABI, Access, AccessFs, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
};
use rustix::io::Errno;
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use syscalls::Sysno;

use super::during;

/// With one id these cannot work, and installers need only believe that they did.
const PRETENDED: &str = "capset chown fchown fchownat lchown setfsgid setfsuid setgid setgroups setregid setresgid \
    setresuid setreuid setuid";
/// Programs expect these to be forbidden, where any other that is left out is unknown.
const FORBIDDEN: &str = "add_key bpf chmod clone creat fchmod fchmodat fchmodat2 keyctl mknod mknodat mount open openat \
    perf_event_open personality request_key setns socket umount2 unshare";

pub(super) fn apply(blueprint: &Blueprint) -> io::Result<()> {
    during("close descriptors", close_on_exec())?;
    if !blueprint.may_gain_privileges {
        thread::set_no_new_privs(true)?;
    }
    during("apply Landlock", keep_within_root())?;
    let forbidden = numbers(FORBIDDEN).map(|it| (it, Vec::new()));
    let (mut known, allowed): (Rules, _) = (forbidden.collect(), rules(&blueprint.calls)?);
    known.extend(allowed.keys().map(|it| (*it, Vec::new())));
    let refusal = |code: Errno| SeccompAction::Errno(code.raw_os_error().unsigned_abs());
    // Of two refusals the later filter's counts.
    install(allowed, SeccompAction::Allow, refusal(Errno::PERM))?;
    install(known, SeccompAction::Allow, refusal(Errno::NOSYS))?;
    // A filter takes a capability to install. Uid 0 gets just the bounding set at its exec, so
    // nothing is lost by pretending `capset` below.
    if blueprint.ids == Ids::OwnAsRoot {
        let pretended = numbers(PRETENDED).map(|it| (it, Vec::new())).collect();
        install(pretended, SeccompAction::Errno(0), SeccompAction::Allow)?;
    }
    during("give up capabilities", keep_only(blueprint))
}

/// Also those that the host's process was started with.
#[allow(unsafe_code)]
fn close_on_exec() -> io::Result<()> {
    // SAFETY: it takes numbers, and closes nothing yet.
    let status = unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        )
    };
    (status == 0)
        .then_some(())
        .ok_or_else(io::Error::last_os_error)
}

/// A descriptor of the host's that got in would open nothing, and nothing can be mounted or unmounted.
/// An older kernel gives what it has.
fn keep_within_root() -> io::Result<()> {
    let (all, root) = (
        AccessFs::from_all(ABI::V6),
        PathFd::new("/").map_err(io::Error::other)?,
    );
    let restrict = || {
        let rules = Ruleset::default()
            .handle_access(all)?
            .scope(Scope::from_all(ABI::V6))?;
        let rules = rules.create()?.add_rule(PathBeneath::new(root, all))?;
        rules.no_new_privs(false).restrict_self()
    };
    // The first version forbids every rename between folders.
    if landlock_version() >= 2 {
        restrict().map_err(io::Error::other)?;
    }
    Ok(())
}

#[allow(unsafe_code)]
fn landlock_version() -> libc::c_long {
    // SAFETY: with this flag it reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, 1) }
}

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

/// Of those that this architecture has.
fn numbers(names: &str) -> impl Iterator<Item = i64> {
    let known = names.split_whitespace().filter_map(|name| {
        name.parse::<Sysno>()
            .or_else(|()| name.trim_start_matches("new").parse())
            .ok()
    });
    known.map(|call| call.id().into())
}

fn rules(all: &[Calls]) -> io::Result<Rules> {
    let mut rules = Rules::new();
    for Calls { names, only_if } in all {
        let rule = only_if.map(|(place, argument)| {
            let (comparison, value) = match argument {
                Argument::Is(value) => (SeccompCmpOp::Eq, value),
                Argument::Below(value) => (SeccompCmpOp::Lt, value),
                Argument::Above(value) => (SeccompCmpOp::Gt, value),
                Argument::Without(bits) => (SeccompCmpOp::MaskedEq(bits), 0),
            };
            // The kernel reads no more of these arguments either.
            SeccompRule::new(vec![SeccompCondition::new(
                place,
                SeccompCmpArgLen::Dword,
                comparison,
                value,
            )?])
        });
        let rule = rule.transpose().map_err(io::Error::other)?;
        for call in numbers(names) {
            rules.entry(call).or_default().extend(rule.clone());
        }
    }
    Ok(rules)
}

/// The crate's own way would forbid new privileges, which `sudo` needs.
#[allow(unsafe_code)]
fn install(rules: Rules, matched: SeccompAction, otherwise: SeccompAction) -> io::Result<()> {
    let compile = || {
        BpfProgram::try_from(SeccompFilter::new(
            rules,
            otherwise,
            matched,
            std::env::consts::ARCH.try_into()?,
        )?)
    };
    let mut steps = compile().map_err(io::Error::other)?;
    let program = libc::sock_fprog {
        len: steps.len().try_into().map_err(io::Error::other)?,
        filter: steps.as_mut_ptr().cast(),
    };
    // SAFETY: the crate's steps have the kernel's layout, and outlive the call.
    let status = unsafe {
        libc::prctl(
            libc::PR_SET_SECCOMP,
            libc::SECCOMP_MODE_FILTER,
            &raw const program,
        )
    };
    let done = (status == 0)
        .then_some(())
        .ok_or_else(io::Error::last_os_error);
    during("filter system calls", done)
}

fn keep_only(blueprint: &Blueprint) -> io::Result<()> {
    let kept = CapabilitySet::from_iter(
        blueprint
            .capabilities
            .iter()
            .filter_map(|it| CapabilitySet::from_name(it)),
    );
    let each = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    for capability in each.filter(|it| !kept.contains(*it)) {
        match thread::remove_capability_from_bounding_set(capability) {
            Err(Errno::INVAL) => break,
            removed => removed?,
        }
    }
    // A guest that is not uid 0 would lose them at its start.
    let passed_on = if blueprint.ids == Ids::Own {
        kept
    } else {
        CapabilitySet::empty()
    };
    thread::set_capabilities(
        None,
        CapabilitySets {
            effective: kept,
            permitted: kept,
            inheritable: passed_on,
        },
    )?;
    passed_on
        .iter()
        .try_for_each(|it| Ok(thread::configure_capability_in_ambient_set(it, true)?))
}
