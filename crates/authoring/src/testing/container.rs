//! The container that one test runs in. It ends when its input closes, so it never outlives this process.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{iter, thread};

use cofferdam_runtime::Engine;

use super::{Told, WORKSPACE};
use crate::AuthoringError;

const READY: &str = "cofferdam: the entrypoints have run";
const LINE_LIMIT: u64 = 16 << 10;
const TAIL_LINES: usize = 30;

pub(super) struct Container<'a> {
    engine: &'a Engine,
    name: String,
    client: Child,
}

impl<'a> Container<'a> {
    /// Returns once the entrypoints have run.
    pub(super) fn start(
        engine: &'a Engine,
        args: &[String],
        image: &str,
        entrypoints: &[&str],
        tell: &dyn Fn(Told<'_>),
    ) -> Result<Self, AuthoringError> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let name = format!("cofferdam-feature-test-{}-{}", std::process::id(), now.as_nanos());
        let script =
            format!("for line; do (eval \"$line\") </dev/null 2>&1; done; echo; echo '{READY}'; read -r _");
        let mut command = engine.command();
        command.args(["run", "--rm", "--interactive", "--entrypoint=/bin/sh", "--name", &name]).args(args);
        command.args(["--", image, "-c", &script, "sh"]).args(entrypoints).stdin(Stdio::piped());
        let (client, mut output) = spawn(command)?;
        let container = Self { engine, name, client };
        match relay(&mut output, Some(READY), tell) {
            (true, _) => {
                thread::spawn(move || io::copy(&mut output, &mut io::sink()));
                Ok(container)
            }
            (false, output) => {
                Err(AuthoringError::TestFailed { step: "the container's start".into(), output })
            }
        }
    }

    /// Puts the folder under the container's root.
    pub(super) fn copy_in(&self, folder: &Path) -> Result<(), AuthoringError> {
        let target = format!("{}:/", self.name);
        self.engine.call([OsStr::new("cp"), OsStr::new("--"), folder.as_os_str(), OsStr::new(&target)])?;
        Ok(())
    }

    pub(super) fn environment(&self) -> Result<BTreeMap<String, String>, AuthoringError> {
        let block = self.engine.call(["exec", &self.name, "cat", "/proc/self/environ"])?;
        let pairs = block.split('\0').filter_map(|pair| pair.split_once('='));
        Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    pub(super) fn exec(
        &self,
        step: String,
        user: Option<&str>,
        argv: &[String],
        tell: &dyn Fn(Told<'_>),
    ) -> Result<(), AuthoringError> {
        let mut command = self.engine.command();
        command.args(["exec", "--workdir", WORKSPACE]).args(user.map(|user| format!("--user={user}")));
        command.arg(&self.name).args(argv);
        let (mut child, mut output) = spawn(command)?;
        let (_, output) = relay(&mut output, None, tell);
        if child.wait()?.success() { Ok(()) } else { Err(AuthoringError::TestFailed { step, output }) }
    }
}

impl Drop for Container<'_> {
    fn drop(&mut self) {
        // Waiting closes the input first.
        let _ = self.client.wait();
    }
}

/// With stdout and stderr in one stream.
fn spawn(mut command: Command) -> io::Result<(Child, BufReader<PipeReader>)> {
    let (reader, writer) = io::pipe()?;
    Ok((command.stdout(writer.try_clone()?).stderr(writer).spawn()?, BufReader::new(reader)))
}

/// Tells each line up to `mark`. Returns whether that came, and the last lines.
fn relay(output: &mut impl BufRead, mark: Option<&str>, tell: &dyn Fn(Told<'_>)) -> (bool, String) {
    let lines = iter::from_fn(|| {
        let mut line = Vec::new();
        output.take(LINE_LIMIT).read_until(b'\n', &mut line).ok().filter(|&length| length > 0)?;
        Some(String::from_utf8_lossy(&line).trim_end().to_owned())
    });
    let mut tail = VecDeque::new();
    for line in lines.filter(|line| !line.is_empty()) {
        if mark == Some(&line) {
            return (true, String::new());
        }
        tell(Told::Output(&line));
        tail.push_back(line);
        if tail.len() > TAIL_LINES {
            tail.pop_front();
        }
    }
    (false, Vec::from(tail).join("\n"))
}
