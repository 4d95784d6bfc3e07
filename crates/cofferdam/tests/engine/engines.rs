//! An engine is told by what it answers.

mod disguises;
mod wrapped;

use std::process::Command;

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::{Finish, Scratch};
use serde_json::json;

use crate::scratch;

/// With `bin` first on PATH.
fn cofferdam(scratch: &Scratch, args: &[&str]) -> Command {
    let path = std::env::var("PATH").unwrap();
    let mut command = scratch.cofferdam(args);
    command
        .env("PATH", format!("{}:{path}", scratch.path("bin").display()))
        .env("COFFERDAM_ENGINE", "docker")
        .env_remove("COFFERDAM_TRANSPORT");
    command
}

/// A project whose image has a layer that no earlier run has made.
fn configure(scratch: &Scratch) {
    let install = format!("echo built >/built # {}", fastrand::u64(..));
    scratch.write_feature(".devcontainer/f", json!({}), &install);
    scratch.configure(&json!({"image": DEBIAN_12, "features": {"./f": {}}}));
}

#[test]
fn git_takes_a_mount_that_shows_another_owner() {
    let scratch = scratch().with_worktree();
    let script = "export GIT_TEST_ASSUME_DIFFERENT_OWNER=1; git branch --show-current
        GIT_CONFIG_GLOBAL=/dev/null git status 2>&1 | grep -o 'dubious ownership'";
    let mut run = scratch.cofferdam(&["run", "--rm", "--image", DEBIAN_12, "-c", script]);
    assert_eq!(run.ok(), "task\ndubious ownership");
}
