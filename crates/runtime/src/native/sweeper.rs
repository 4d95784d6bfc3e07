//! Removes a build's context if this process is killed.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::child::exit_within;

/// It acts if its input closes without a line. Dropping it sends one.
pub(super) struct Sweeper(Child);

impl Sweeper {
    pub(super) fn of(folder: &Path) -> io::Result<Self> {
        Command::new("/bin/sh")
            .args(["-c", r#"read -r _ || rm -rf -- "$1""#, "cofferdam-sweeper"])
            .arg(folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        if let Some(mut input) = self.0.stdin.take() {
            writeln!(input).or_log("dismiss the sweeper");
        }
        exit_within(&mut self.0, Duration::from_secs(5));
    }
}
