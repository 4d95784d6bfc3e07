//! The container of a Feature's test. It ends when its input closes, and so with this process.

use std::collections::BTreeMap;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use cofferdam_diagnostic::log::OrLog;

use super::process::{self, Tail};
use crate::builder::{BuildError, Privilege, Test, TestContainer};
use crate::engine::Engine;
use crate::runtime::Runtime;

const READY: &str = "cofferdam: the entrypoints have run";

pub(super) struct Running<'a> {
    engine: &'a Engine,
    output: &'a dyn Fn(&str),
    name: String,
    workdir: String,
    client: Child,
    began: Instant,
    limit: Duration,
}

pub(super) fn start<'a>(
    engine: &'a Engine,
    test: &Test<'_>,
    output: &'a dyn Fn(&str),
) -> Result<Running<'a>, BuildError> {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let name = format!(
        "cofferdam-feature-test-{}-{}",
        std::process::id(),
        now.as_nanos()
    );
    let mut command = engine.command();
    command.args(run_args(test, &name)).stdin(Stdio::piped());
    // Variables and entrypoints may hold values from the host.
    tracing::debug!(
        "run {} run --name {name} … {}",
        engine.kind(),
        test.image_id
    );
    let (client, lines) = process::spawn(command)?;
    let running = Running {
        engine,
        output,
        name,
        workdir: format!("/{}", test.folder.file_name().unwrap_or_default().display()),
        client,
        began: Instant::now(),
        limit: test.limit,
    };
    running.await_entrypoints(&lines)?;
    process::discard(lines);
    let (folder, root) = (test.folder.to_string_lossy(), format!("{}:/", running.name));
    process::ask(engine, &["cp", "--", &folder, &root], running.remaining())?;
    Ok(running)
}

fn run_args(test: &Test<'_>, name: &str) -> Vec<String> {
    let fixed = [
        "run",
        "--rm",
        "--interactive",
        "--entrypoint=/bin/sh",
        "--name",
        name,
    ];
    let mut args = Vec::from(fixed.map(String::from));
    args.extend(test.user.map(|user| format!("--user={user}")));
    args.extend(
        test.env
            .iter()
            .map(|(name, value)| format!("--env={name}={value}")),
    );
    args.extend(test.privileges.iter().map(|privilege| match privilege {
        Privilege::Capability(name) => format!("--cap-add={name}"),
        Privilege::SecurityOption(option) => format!("--security-opt={option}"),
        Privilege::All => "--privileged".into(),
    }));
    let script = format!(
        "for line; do (eval \"$line\") </dev/null 2>&1; done; echo; echo '{READY}'; read -r _"
    );
    args.extend(["--", test.image_id, "-c", &script, "sh"].map(String::from));
    args.extend(test.entrypoints.iter().cloned());
    args
}

impl Running<'_> {
    fn remaining(&self) -> Duration {
        self.limit.saturating_sub(self.began.elapsed())
    }

    fn await_entrypoints(&self, lines: &Receiver<String>) -> Result<(), BuildError> {
        let mut tail = Tail::default();
        loop {
            let remaining = self.remaining();
            match lines.recv_timeout(remaining) {
                Ok(line) if line == READY => return Ok(()),
                Ok(line) if !remaining.is_zero() => {
                    if !line.is_empty() {
                        (self.output)(&line);
                        tail.push(&line);
                    }
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(BuildError::Failed {
                        step: None,
                        output: tail.text(),
                    });
                }
                _ => {
                    return Err(BuildError::Late {
                        step: None,
                        output: tail.text(),
                    });
                }
            }
        }
    }
}

impl TestContainer for Running<'_> {
    fn environment(&self) -> Result<BTreeMap<String, String>, BuildError> {
        let args = ["exec", &self.name, "cat", "/proc/self/environ"];
        let block = process::ask(self.engine, &args, self.remaining())?;
        let pairs = block.split('\0').filter_map(|pair| pair.split_once('='));
        Ok(pairs
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect())
    }

    fn run(&self, user: Option<&str>, argv: &[String]) -> Result<(), BuildError> {
        let mut command = self.engine.command();
        command.args(["exec", "--workdir", &self.workdir]);
        command
            .args(user.map(|user| format!("--user={user}")))
            .arg(&self.name)
            .args(argv);
        tracing::debug!("run {} exec {} …", self.engine.kind(), self.name);
        process::run_plain(command, self.remaining(), self.output)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        // The client goes first, since it may still be making the container.
        cofferdam_store::child::kill(&mut self.client);
        Runtime::remove(self.engine, &self.name).or_log("remove the test's container");
    }
}
