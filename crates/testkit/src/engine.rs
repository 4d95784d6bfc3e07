//! The real engine, and the images that `scripts/test` provides.

use std::process::Command;

/// Debian 12 with git, curl and procps.
pub const DEBIAN_12: &str = "localhost/cofferdam-base:bookworm";
/// The same packages on Debian 13.
pub const DEBIAN_13: &str = "localhost/cofferdam-base:trixie";

pub fn docker(args: &[&str]) -> Command {
    let mut command = Command::new("docker");
    command.args(args);
    command
}
