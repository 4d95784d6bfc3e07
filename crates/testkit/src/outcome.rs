//! Runs a command to its end, and asserts on what it did.

use std::process::{Command, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: without_usual_notices(&String::from_utf8_lossy(&output.stderr)),
        }
    }
}

/// Where the user has no cgroup, rootless Podman and the native runtime say so of every new container.
/// On a busy machine, any wait for a lock can be long.
pub fn without_usual_notices(text: &str) -> String {
    let may_lack = std::env::var("COFFERDAM_ENGINE").is_ok_and(|it| it != "docker");
    text.split_inclusive('\n')
        .filter(|line| !(may_lack && line.starts_with("cofferdam: the default limit on ")))
        .filter(|line| !line.starts_with("cofferdam: waiting for another cofferdam"))
        .collect()
}

impl Outcome {
    /// Asserts success, and returns stdout without its last line break.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(
            self.status,
            Some(0),
            "stdout: {}\nstderr: {}",
            self.stdout,
            self.stderr
        );
        self.stdout
            .strip_suffix('\n')
            .unwrap_or(&self.stdout)
            .to_owned()
    }

    /// Asserts that cofferdam failed with this status and error code, and returns stderr.
    #[track_caller]
    pub fn failed(&self, status: i32, code: &str) -> &str {
        assert_eq!(self.status, Some(status), "{self:#?}");
        assert!(
            self.stderr.contains(&format!("error[{code}]")) && self.stderr.contains("hint: "),
            "{self:#?}"
        );
        &self.stderr
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

pub trait Finish {
    /// Runs with an empty stdin, and captures the output.
    fn finish(&mut self) -> Outcome;

    #[track_caller]
    fn ok(&mut self) -> String {
        self.finish().ok()
    }
}

impl Finish for Command {
    #[track_caller]
    fn finish(&mut self) -> Outcome {
        let output = self.stdin(Stdio::null()).output();
        output
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.get_program()))
            .into()
    }
}

/// Waits for a condition. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let limit = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < limit, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
