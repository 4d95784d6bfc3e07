//! Sandboxes that mount nothing of the host's.

mod copy;
mod far;
mod kubernetes;
mod ssh;

use std::io::{Read, Write};
use std::process::Command;

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::{Background, Finish, Scratch, eventually};

const WORDS: &str = r#"set -e
save() { echo "${2:-$1}" >"$1" && git add "$1" && git commit -qm "$1"; }
"#;
const BINARY: &str = env!("CARGO_BIN_EXE_cofferdam");

/// A linked worktree on the branch `task`, and a place to run its sandbox, which is named `box`.
struct Site {
    scratch: Scratch,
    /// Those of `run`.
    options: Vec<String>,
    /// For every command on the host.
    variables: Vec<(&'static str, String)>,
    /// The words that start one where the host's files are.
    starter: Vec<String>,
}

impl Site {
    /// With `--copy`, on the engine of the other tests.
    fn local() -> Self {
        Self {
            scratch: crate::scratch().with_worktree(),
            options: ["--copy", "--image", DEBIAN_12].map(Into::into).into(),
            variables: Vec::new(),
            starter: Vec::new(),
        }
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut words = self.starter.iter().map(String::as_str).chain([program]);
        let mut command = self.scratch.command(words.next().unwrap());
        command
            .args(words)
            .args(args)
            .envs(self.variables.iter().cloned());
        command
    }

    fn cofferdam(&self, args: &[&str]) -> Command {
        self.command(BINARY, args)
    }

    #[track_caller]
    fn host(&self, script: &str) -> String {
        self.command("sh", &["-c", &format!("{WORDS}{script}")])
            .ok()
    }

    fn run(&self, options: &[&str], script: &str) -> Command {
        let mut command = self.cofferdam(&["run", "--name", "box"]);
        command.args(&self.options).args(options);
        command.args(["-c", &format!("{WORDS}{script}")]);
        command
    }

    /// Runs `script`, and then whatever it is [told](tell).
    #[track_caller]
    fn hold(&self, options: &[&str], script: &str) -> Background {
        Background::start(&mut self.run(
            options,
            &format!("{script}\nwhile echo ready; read -r line; do eval \"$line\"; done"),
        ))
    }

    #[track_caller]
    fn inside(&self, script: &str) -> String {
        let script = format!("{WORDS}{script}");
        self.cofferdam(&["exec", "--name", "box", "sh", "-c", &script])
            .ok()
    }

    #[track_caller]
    fn until_host(&self, script: &str, expected: &str) {
        eventually(&format!("the host's `{script}` gives {expected}"), || {
            self.host(&format!("{script} || true")) == expected
        });
    }

    fn supervisor(&self) -> u64 {
        let listed = self.cofferdam(&["ps", "--json"]).finish().json();
        listed["sandboxes"][0]["pid"].as_u64().unwrap()
    }

    fn kill_supervisor(&self) {
        self.host(&format!("kill -9 {}", self.supervisor()));
    }

    fn container(&self) -> String {
        let record = self.host("cat ~/.local/state/cofferdam/sandboxes/box/sandbox.json");
        let record: serde_json::Value = serde_json::from_str(&record).unwrap();
        record["container"].as_str().unwrap().to_owned()
    }
}

/// Has a held sandbox run one line. An `exec` would sync as it ends.
#[track_caller]
fn tell(held: &mut Background, line: &str) {
    writeln!(held.0.stdin.as_mut().unwrap(), "{line}").unwrap();
    let mut answer = [0; 6];
    held.0
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut answer)
        .unwrap();
    assert_eq!(&answer, b"ready\n");
}

/// Its stderr, to the end.
fn all_told(held: &mut Background) -> String {
    std::io::read_to_string(held.0.stderr.take().unwrap()).unwrap()
}
