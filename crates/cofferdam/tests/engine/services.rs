//! Compose services, with a real PostgreSQL and a real Redis.

mod files;
mod life;
mod promises;

use std::process::Command;

use cofferdam_testkit::{Finish, Scratch};

/// These are made by scripts/lib/setup.sh.
pub(crate) const TOOLS: &str = "localhost/cofferdam-services:tools";
const POSTGRES: &str = "localhost/cofferdam-services:postgres";
const REDIS: &str = "localhost/cofferdam-services:redis";

/// Prints which of the machine's settings can be opened for writing. It writes nothing.
pub(crate) const OPEN_SETTINGS: &str =
    "for file in /proc/sysrq-trigger /proc/sys/vm/* /proc/sys/fs/* \
    /proc/sys/kernel/core_pattern /proc/sys/kernel/modprobe /proc/sys/kernel/panic /sys/kernel/*; do
    if [ -f $file ] && (true >>$file) 2>/dev/null; then echo $file; fi; done";
/// It ignores every signal that it can, and keeps writing.
pub(crate) const STUBBORN: &str =
    "trap '' TERM HUP INT; while :; do echo >>beats; sleep 0.02; done";

pub(crate) fn with_images(text: &str) -> String {
    let images = [("TOOLS", TOOLS), ("POSTGRES", POSTGRES), ("REDIS", REDIS)];
    let name = |text: String, (word, image)| text.replace(&format!("<{word}>"), image);
    images.into_iter().fold(text.into(), name)
}

/// A linked worktree with this `compose.yaml`.
pub(crate) fn stack(compose: &str) -> Scratch {
    let scratch = crate::scratch().with_worktree();
    scratch.write("work/compose.yaml", with_images(compose));
    scratch
}

pub(crate) fn run(scratch: &Scratch, options: &[&str], script: &str) -> Command {
    let mut command = scratch.cofferdam(&["run", "--image", TOOLS, "--net=allowlist"]);
    if scratch.path("work/compose.yaml").exists() {
        command.arg("--compose=compose.yaml");
    }
    command.args(options).args(["--", "bash", "-ec", script]);
    command
}

pub(crate) fn exec(scratch: &Scratch, options: &[&str], script: &str) -> Command {
    let mut command = scratch.cofferdam(&["exec"]);
    command.args(options).args(["--", "bash", "-ec", script]);
    command
}

pub(crate) fn status(scratch: &Scratch) -> serde_json::Value {
    scratch.cofferdam(&["ps", "--json"]).finish().json()["sandboxes"][0].take()
}

/// Those of the scratch user's sandboxes, running or not.
pub(crate) fn containers(scratch: &Scratch, name: &str) -> Vec<String> {
    scratch.containers(name)
}

#[track_caller]
pub(crate) fn assert_has(text: &str, wanted: &[&str]) {
    for part in wanted {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
