//! The network of a real sandbox. Every host is played by a mock, which is the host's proxy.

mod delivery;
mod load;
mod rules;
mod secrets;
mod tools;

use std::process::{Child, Command, Stdio};

use cofferdam_testkit::web::{MockWeb, Reply, Seen, reply};
use cofferdam_testkit::{Finish, Scratch, eventually};
use serde_json::Value;

/// Made by scripts/lib/setup.sh.
pub(crate) const TOOLS: &str = "localhost/cofferdam-network-tools:1";
/// The value of the host's KEY and GH_TOKEN.
const CANARY: &str = "canary-5f2c9d41e7b3";

/// A sandbox named `box`, and the mock that is all of its outside.
struct Site {
    scratch: Scratch,
    web: MockWeb,
    options: Vec<String>,
}

/// Keeps a sandbox running until it is dropped.
struct Hold(Child);

impl Site {
    /// In `options`, PORT stands for the mock's.
    fn new(scratch: Scratch, image: &str, options: &str, web: MockWeb) -> Self {
        let options = format!("--name box --image {image} {options}")
            .replace("PORT", &web.port().to_string());
        Self {
            scratch,
            web,
            options: options.split_whitespace().map(Into::into).collect(),
        }
    }

    fn run(&self, script: &str) -> Command {
        let mut command = self.scratch.cofferdam(&["run"]);
        command
            .args(&self.options)
            .args(["-c", script])
            .env("KEY", CANARY)
            .env("GH_TOKEN", CANARY);
        self.web.intercept(&mut command);
        command
    }

    fn hold(&self) -> Hold {
        let ready = self.scratch.path("work/ready");
        let mut child = self
            .run("touch ready; cat")
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        eventually("the sandbox runs", || {
            assert_eq!(child.try_wait().unwrap(), None);
            std::fs::remove_file(&ready).is_ok()
        });
        Hold(child)
    }

    fn net(&self, args: &[&str]) -> Command {
        let mut command = self.scratch.cofferdam(&["net", "--name", "box"]);
        command.args(args);
        command
    }

    fn log(&self) -> Vec<Value> {
        self.net(&["log", "--json"])
            .ok()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.scratch.cofferdam(&["rm", "box"]).finish();
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let _ = self.0.wait();
    }
}

fn greet(seen: &Seen) -> Reply {
    reply(200, format!("hello {}\n", seen.header("host")))
}
