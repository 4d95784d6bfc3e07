//! Runs the host's git, with nothing switched on that would run other programs or touch other repositories.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::error::{GitError, Result};

const OUTPUT_LIMIT: u64 = 1 << 30;
const STDERR_LIMIT: u64 = 4 << 10;

/// A hook that starts cofferdam has these set, and they would redirect every call.
const REDIRECTIONS: [&str; 13] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

pub(crate) struct Git {
    command: Command,
    verb: String,
    input: Vec<u8>,
    deadline: Duration,
}

impl Git {
    /// Finds its repository from `folder`, and sees the user's settings as they are.
    pub(crate) fn within(folder: &Path) -> Self {
        let mut command = Command::new("git");
        for name in REDIRECTIONS {
            command.env_remove(name);
        }
        // In a group of its own, git outlives a signal to ours, and so leaves no lock behind.
        command.current_dir(folder).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(Stdio::piped()).envs([
            ("GIT_LITERAL_PATHSPECS", "1"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("LC_ALL", "C"),
        ]);
        Self { command, verb: String::new(), input: Vec::new(), deadline: Duration::from_secs(1800) }
    }

    /// Acts on one of the host's git dirs, without hooks and without the network.
    pub(crate) fn on(git_dir: &Path) -> Self {
        let git = Self::within(Path::new("/")).env("GIT_DIR", git_dir).without_hooks();
        git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "")
    }

    pub(crate) fn without_hooks(self) -> Self {
        self.set("core.hooksPath=/dev/null")
            .set("core.fsmonitor=false")
            .set("gc.auto=0")
            .set("maintenance.auto=false")
    }

    /// Leaves out the user's settings, and with them every filter that a path could select.
    pub(crate) fn without_settings(mut self) -> Self {
        self.command.env_remove("GIT_CONFIG_COUNT").env_remove("GIT_CONFIG_PARAMETERS");
        self.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1")
    }

    pub(crate) fn set(mut self, setting: &str) -> Self {
        self.command.args(["-c", setting]);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn work_tree(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self.env("GIT_WORK_TREE", folder)
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        for arg in args {
            if self.verb.is_empty() {
                self.verb = arg.as_ref().to_string_lossy().into_owned();
            }
            self.command.arg(arg);
        }
        self
    }

    pub(crate) fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub(crate) fn input_file(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    pub(crate) fn output_file(mut self, file: File) -> Self {
        self.command.stdout(file);
        self
    }

    pub(crate) fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    pub(crate) fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim_end_matches('\n').to_owned())
    }

    pub(crate) fn run(self) -> Result<Vec<u8>> {
        let Self { mut command, verb, input, deadline } = self;
        let mut child = command.spawn().map_err(GitError::Missing)?;
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let group = Pid::from_child(&child);
        let (done, waiting) = mpsc::channel::<()>();
        let (output, said, late) = thread::scope(|scope| {
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(&input)));
            let watchdog = scope.spawn(move || {
                waiting.recv_timeout(deadline) == Err(RecvTimeoutError::Timeout)
                    && kill_process_group(group, Signal::KILL).is_ok()
            });
            let output =
                scope.spawn(|| stdout.map_or(Ok(Vec::new()), |stdout| read_up_to(stdout, OUTPUT_LIMIT)));
            let said = stderr.map(|mut stderr| {
                let said = read_up_to(&mut stderr, STDERR_LIMIT);
                let _ = io::copy(&mut stderr, &mut io::sink());
                said.unwrap_or_default()
            });
            let output = output.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()));
            drop(done);
            (output, said.unwrap_or_default(), watchdog.join().unwrap_or_default())
        });
        let (status, output) = (child.wait()?, output?);
        let stderr = match String::from_utf8_lossy(&said).trim() {
            _ if late => format!("no result in {} s", deadline.as_secs()),
            _ if output.len() as u64 == OUTPUT_LIMIT => "it printed too much".into(),
            _ if status.success() => return Ok(output),
            "" => status.to_string(),
            said => said.replace('\n', "; "),
        };
        Err(GitError::Failed { verb, stderr })
    }
}

fn read_up_to(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The records of `-z` output.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// The input for `-z --stdin`.
pub(crate) fn terminated(records: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for record in records {
        bytes.extend_from_slice(record.as_ref());
        bytes.push(0);
    }
    bytes
}
