//! The real engine, and the images that `scripts/test` provides.

use std::path::PathBuf;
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

/// A command of the engine under test. The native runtime borrows its base images from Docker.
pub fn docker(args: &[&str]) -> Command {
    let mut command = Command::new(if is_native() { "docker".into() } else { name() });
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
