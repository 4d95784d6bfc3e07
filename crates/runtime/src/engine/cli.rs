//! Calls an engine's command line, with a deadline.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use cofferdam_store::child::{Child, ChildError};

use super::address::{self, Address};
use crate::error::EngineError;
use crate::kind::Kind;

/// How long a call that only reads or changes the engine's records may take.
pub(super) const CALL_DEADLINE: Duration = Duration::from_secs(60);
pub(super) const PROBE_DEADLINE: Duration = Duration::from_secs(10);
/// An image's labels, and what its programs print, are a stranger's.
const MAX_ANSWER: usize = 32 << 20;

#[derive(Debug, Clone)]
pub(super) struct Cli {
    /// Whose words it takes.
    pub(super) kind: Kind,
    pub(super) program: PathBuf,
    pub(super) address: Address,
}

impl Cli {
    /// In a process group of its own: keys pressed at the terminal are ours to handle.
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for name in address::VARIABLES {
            command.env_remove(name);
        }
        command.envs(&self.address);
        command
    }

    /// Returns what it printed.
    pub(super) fn call(
        &self,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
        deadline: Duration,
    ) -> Result<String, EngineError> {
        self.call_shown(args, deadline, None)
    }

    /// The log has `shown` in place of the command.
    pub(super) fn call_shown(
        &self,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
        deadline: Duration,
        shown: Option<String>,
    ) -> Result<String, EngineError> {
        let mut command = self.command();
        command.args(args);
        let verb = command.get_args().next().unwrap_or_default();
        let (kind, verb) = (self.kind, verb.to_string_lossy().into_owned());
        let child = Child::new(command, deadline).limit(MAX_ANSWER);
        match shown.into_iter().fold(child, Child::shown_as).run() {
            Ok(output) if output.status.success() => {
                Ok(String::from_utf8_lossy(&output.stdout).into_owned())
            }
            Ok(output) => {
                let stderr = String::from_utf8_lossy(&output.stderr);
                Err(EngineError::from_stderr(kind, &verb, &stderr))
            }
            Err(ChildError::Spawn(source) | ChildError::Io(source)) => {
                Err(EngineError::Unrunnable { kind, source })
            }
            Err(ChildError::Late(_)) => Err(EngineError::Timeout {
                kind,
                verb,
                deadline,
            }),
            Err(other) => Err(EngineError::Failed {
                kind,
                verb,
                stderr: other.to_string(),
            }),
        }
    }
}
