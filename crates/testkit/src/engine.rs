//! The real engine, and the images that `scripts/test` provides.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Finish;

/// Debian 12 with git, curl and procps.
pub const DEBIAN_12: &str = "localhost/cofferdam-base:bookworm";
/// The same packages on Debian 13.
pub const DEBIAN_13: &str = "localhost/cofferdam-base:trixie";

/// The engine under test.
pub fn name() -> String {
    std::env::var("COFFERDAM_ENGINE").unwrap_or("docker".into())
}

/// A program that the scripts install, since Debian 12 lacks it.
pub fn tool(relative: &str) -> PathBuf {
    let tools = std::env::var_os("COFFERDAM_TEST_TOOLS");
    tools
        .map_or("/var/tmp/cofferdam-tools".into(), PathBuf::from)
        .join(relative)
}

pub fn is_native() -> bool {
    name() == "native"
}

/// Whether the runtime under test can limit memory and processor time here.
pub fn has_cgroup() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    let is_unified = Path::new("/sys/fs/cgroup/cgroup.controllers").exists();
    let manager = match is_root {
        true => Some("/run".into()),
        false => std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from),
    };
    match &*name() {
        "native" => is_unified && manager.is_some_and(|it| it.join("systemd/private").exists()),
        "podman" => is_unified || is_root,
        _ => true,
    }
}

/// A command of the engine under test. The native runtime and a cluster get their images from Docker.
pub fn docker(args: &[&str]) -> Command {
    let mut command = Command::new(if name() == "podman" {
        "podman"
    } else {
        "docker"
    });
    command.args(args);
    command
}

/// Keeps a costly image's layers for the next run, under a name that `scripts/test` does not
/// remove.
pub fn keep(image: String, name: &str) -> String {
    if is_native() {
        return image;
    }
    docker(&[
        "tag",
        &image,
        &format!("localhost/cofferdam-test-cache:{name}"),
    ])
    .ok();
    image
}
