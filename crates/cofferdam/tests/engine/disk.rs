//! A worktree on a small disk of its own, which takes root to mount.

use std::path::PathBuf;
use std::process::Command;

use cofferdam_testkit::{Finish, eventually};

use crate::run::run;
use crate::scratch;

struct Disk(PathBuf);

fn as_root(words: &[&str]) -> Command {
    let is_root = rustix::process::geteuid().is_root();
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args(words);
    command
}

impl Drop for Disk {
    fn drop(&mut self) {
        as_root(&["umount", "--lazy"]).arg(&self.0).finish();
    }
}

#[test]
fn run_and_ps_warn_of_a_full_disk_and_a_sandbox_is_paused_until_there_is_room() {
    let scratch = scratch();
    let disk = Disk(scratch.path("work"));
    as_root(&["mount", "-t", "tmpfs", "-o", "size=200m", "small"])
        .arg(&disk.0)
        .ok();
    let attention = || {
        scratch.cofferdam(&["ps", "--json"]).finish().json()["sandboxes"][0]["attention"]
            .to_string()
    };
    assert_eq!(
        (run(&scratch, &[], "true").finish().stderr, attention()),
        (String::new(), "[]".into())
    );

    scratch
        .command("fallocate")
        .args(["-l", "184m", "ballast"])
        .ok();
    let fill = "for n in $(seq 30); do head -c 1048576 /dev/zero >>made || exit; sleep 0.1; done; touch done";
    let started = run(&scratch, &["--detach"], fill).finish();
    assert!(
        started.stderr.contains("MiB left") && attention().contains("disk"),
        "{started:?}"
    );
    eventually("it is paused", || {
        scratch.cofferdam(&["logs"]).ok().contains("paused")
    });
    assert!(!scratch.path("work/done").exists());
    std::fs::remove_file(scratch.path("work/ballast")).unwrap();
    scratch.cofferdam(&["wait", "--timeout", "120"]).ok();
    assert_eq!(
        scratch.path("work/made").metadata().unwrap().len(),
        30 << 20
    );
}
