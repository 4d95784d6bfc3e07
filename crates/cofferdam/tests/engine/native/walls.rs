//! The filter of system calls, Landlock, /proc and the limits.

use std::collections::BTreeSet;

use cofferdam_testkit::Finish;
use cofferdam_testkit::engine::{DEBIAN_12, docker};

use super::{Ids, run, scratch};

/// It takes no argument that could be wrong, and may take minutes.
const SYNC: u32 = if cfg!(target_arch = "x86_64") {
    162
} else {
    81
};
/// Docker 20.10 refuses these, and its later releases allow them: `name_to_handle_at`, the two of
/// `process_vm`, the three of `pkey`, and from 451 on some newer ones. The first, `personality`, it
/// allows with the same value in 32 bits.
const NOW_ALLOWED: [u32; 13] = match cfg!(target_arch = "x86_64") {
    true => [
        135, 303, 310, 311, 329, 330, 331, 451, 452, 453, 454, 455, 456,
    ],
    false => [
        92, 264, 270, 271, 288, 289, 290, 451, 452, 453, 454, 455, 456,
    ],
};

/// What a script prints in a container of Docker's under a user who has no capability.
fn under_docker(options: &[&str], script: &str) -> String {
    docker(&["run", "--rm", "--network=none", "--user=65534"])
        .args(options)
        .args([DEBIAN_12, "sh", "-c", script])
        .ok()
}

#[test]
fn the_filter_refuses_all_that_dockers_does() {
    // Each call gets arguments that mean nothing, in a process of its own. 0 stands for a user namespace.
    let script = format!(
        r#"ulimit -c 0; unshare --user true 2>&- || echo 0
        perl -MPOSIX -e 'for $n (grep $_ != {SYNC}, 1..470) {{
            fork or do {{ alarm 1; _exit(syscall($n, (-1) x 6) == -1 ? $! : 0) }};
            wait; syswrite STDOUT, "$n\n" if grep $? >> 8 == $_, EPERM, ENOSYS }}'"#
    );
    let numbers = |text: String| {
        let all = text.lines().map(|it| it.parse::<u32>().unwrap());
        BTreeSet::from_iter(all.filter(|it| !NOW_ALLOWED.contains(it)))
    };
    let dockers = numbers(under_docker(&[], &script));
    let unfiltered = numbers(under_docker(
        &["--security-opt=seccomp=unconfined"],
        &script,
    ));
    assert!(dockers.difference(&unfiltered).count() > 10, "the control");
    let ours = numbers(run(&scratch(), DEBIAN_12, &["--rm"], &script).ok());
    assert_eq!(Vec::from_iter(dockers.difference(&ours)), [&0; 0]);
}

#[test]
fn landlock_is_in_force_where_the_kernel_has_it() {
    // A process can have only so many sets of rules, so each one in force leaves room for one fewer.
    let script = r#"perl -e 'print syscall(444, 0, 0, 1), " "; $rules = pack "Q", 1 << 11; $room = 0;
        $room++ while syscall(446, syscall(444, $rules, 8, 0), 0) == 0; print $room'"#;
    let scratch = scratch();
    let outside = scratch
        .command("setpriv")
        .args(["--no-new-privs", "sh", "-c", script])
        .ok();
    let (version, room) = outside.split_once(' ').unwrap();
    let taken = u32::from(version.parse::<i32>().unwrap() >= 2);
    assert_eq!(
        run(&scratch, DEBIAN_12, &["--rm"], script).ok(),
        format!("{version} {}", room.parse::<u32>().unwrap() - taken)
    );
}

#[test]
fn proc_and_sys_are_masked_and_read_only() {
    let script = r#"for file in keys interrupts timer_list kcore; do [ ! -f /proc/$file ] || echo $file; done
        ls /sys/firmware /proc/acpi /proc/scsi 2>&- | grep -v '^/\|^$'
        grep -E '^\S+ /sys\S* \S+ rw' /proc/mounts
        grep -qE '^\S+ /proc/sys \S+ ro' /proc/mounts || echo writable"#;
    let scratch = scratch();
    let outside = scratch.command("sh").args(["-c", script]).ok();
    assert!(outside.contains("interrupts"), "the control");
    for ids in Ids::BOTH {
        assert_eq!(
            ids.give(&scratch, &mut run(&scratch, DEBIAN_12, &["--rm"], script))
                .ok(),
            ""
        );
    }
}

#[test]
fn the_limit_on_processes_holds_with_no_cgroup() {
    let script = "perl -e '$made = 0; while ($made < 100 and defined($child = fork)) { $child or sleep 60, exit; $made++ } print $made'";
    let scratch = scratch();
    let made = |options: &[&str]| {
        let mut command = run(&scratch, DEBIAN_12, options, script);
        command.env_remove("XDG_RUNTIME_DIR").finish()
    };
    assert_eq!(made(&["--rm"]).ok(), "100");
    let limited = made(&["--rm", "--pids-limit=40"]);
    // The kernel does not count root's, so that takes a cgroup.
    if rustix::process::geteuid().is_root() && limited.status != Some(0) {
        assert!(
            limited
                .failed(125, "limit_unenforced")
                .contains("--pids-limit")
        );
    } else {
        assert!(
            (20..40).contains(&limited.ok().parse().unwrap()),
            "{limited:?}"
        );
    }
}
