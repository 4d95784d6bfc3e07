//! A build ends with its budget, and with its process.

use std::fs;
use std::process::{Command, Stdio};

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::{Finish, Scratch, eventually, under};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{FLAVOURS, Flavour, build};
use crate::scratch;

/// A Feature whose script can be told from every other process on a local engine's machine.
struct Sleeper {
    scratch: Scratch,
    command: String,
}

impl Sleeper {
    fn new() -> Self {
        let (scratch, command) = (scratch(), format!("sleep 600.{}", fastrand::u32(..)));
        scratch.write_feature(
            "slow",
            json!({}),
            &format!("echo going to sleep\n{command}"),
        );
        fs::create_dir(scratch.path("tmp")).unwrap();
        Self { scratch, command }
    }

    fn build(&self, flavour: Flavour) -> Command {
        let mut command = build(
            &self.scratch,
            flavour,
            &["--base", DEBIAN_12, "--feature", "slow"],
        );
        command.env("TMPDIR", self.scratch.path("tmp"));
        command
    }

    fn is_running(&self) -> bool {
        Command::new("ps")
            .args(["-e", "-o", "args="])
            .ok()
            .lines()
            .any(|line| line == self.command)
    }

    fn left_its_context(&self) -> bool {
        let mut entries = fs::read_dir(self.scratch.path("tmp")).unwrap();
        entries.any(|entry| {
            entry
                .unwrap()
                .file_name()
                .to_string_lossy()
                .starts_with("cofferdam-build-")
        })
    }
}

#[test]
fn a_signal_stops_the_running_step() {
    for (flavour, signal) in FLAVOURS.into_iter().zip([Signal::INT, Signal::KILL]) {
        let sleeper = Sleeper::new();
        // A test run that a script put in the background has SIGINT ignored.
        let mut command = under(&["env", "--default-signal=INT"], &sleeper.build(flavour));
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        eventually("the step runs", || sleeper.is_running());
        assert!(sleeper.left_its_context());
        kill_process(Pid::from_child(&child), signal).unwrap();
        eventually("cofferdam has ended", || {
            child.try_wait().unwrap().is_some()
        });
        eventually("the step has stopped", || !sleeper.is_running());
        eventually("the context is gone", || !sleeper.left_its_context());
    }
}

#[test]
fn a_timeout_stops_the_running_step_and_names_it() {
    for flavour in FLAVOURS {
        let sleeper = Sleeper::new();
        // A busy machine may spend a short budget before the step has started.
        let attempts = [2, 4, 8, 16, 32, 64].into_iter().map(|seconds| {
            let error = sleeper
                .build(flavour)
                .arg(format!("--timeout={seconds}"))
                .finish()
                .json()["error"]
                .take();
            assert_eq!(
                (&error["code"], &error["budget_seconds"]),
                (&json!("build_timeout"), &json!(seconds))
            );
            error
        });
        let error = { attempts }
            .find(|error| error["output"] == "going to sleep")
            .unwrap();
        assert_eq!(error["step"], "the Feature `slow`");
        eventually("the step has stopped", || !sleeper.is_running());
        assert!(!sleeper.left_its_context());
    }
}
