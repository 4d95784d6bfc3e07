//! Finds an engine's command line, and calls it with a deadline.

use std::ffi::OsStr;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::sync::mpsc;
use std::time::Duration;
use std::{fmt, thread};

use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};

use crate::EngineError;

/// How long a call that only reads or changes the engine's records may take.
const CALL_DEADLINE: Duration = Duration::from_secs(60);
const PROBE_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Engine")]
pub enum Kind {
    Docker,
    Podman,
    /// Apple's, on macOS.
    #[serde(rename = "container")]
    Apple,
}

impl Kind {
    /// In order of preference.
    const ALL: [Self; 3] = [Self::Docker, Self::Podman, Self::Apple];

    pub fn program(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
            Self::Apple => "container",
        }
    }

    /// Elsewhere, a program named `container` is something else.
    fn is_native(self) -> bool {
        self != Self::Apple || cfg!(target_os = "macos")
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.program())
    }
}

impl FromStr for Kind {
    type Err = EngineError;

    fn from_str(name: &str) -> Result<Self, EngineError> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.program() == name)
            .ok_or_else(|| EngineError::Unsupported { name: name.to_owned() })
    }
}

#[derive(Debug, Clone)]
pub struct Engine {
    kind: Kind,
    program: PathBuf,
}

impl Engine {
    /// The named engine, or else the first that answers.
    pub fn find(wanted: Option<Kind>) -> Result<Self, EngineError> {
        let installed: Vec<Self> = Kind::ALL
            .into_iter()
            .filter(|kind| wanted.map_or(kind.is_native(), |wanted| wanted == *kind))
            .filter_map(|kind| Some(Self { kind, program: which::which(kind.program()).ok()? }))
            .collect();
        // With nothing to choose between, the first real call tells as much as a probe would.
        if let [only] = installed.as_slice() {
            return Ok(only.clone());
        }
        let mut first_failure = None;
        for engine in installed {
            if engine.kind == Kind::Docker && docker_listens() {
                return Ok(engine);
            }
            match engine.version() {
                Ok(_) => return Ok(engine),
                Err(failure) => first_failure.get_or_insert(failure),
            };
        }
        Err(first_failure.unwrap_or(EngineError::Missing { wanted }))
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// It fails unless the engine answers.
    pub fn version(&self) -> Result<String, EngineError> {
        let ask = |args: &[&str]| self.call_within(args, PROBE_DEADLINE);
        let version = match self.kind {
            Kind::Docker => ask(&["version", "--format", "{{.Server.Version}}"]),
            Kind::Podman => ask(&["info", "--format", "{{.Version.Version}}"]),
            Kind::Apple => ask(&["list", "--quiet"]).and_then(|_| ask(&["--version"])),
        };
        Ok(version?.trim().to_owned())
    }

    /// Fails for an engine that we run images on, and build none with.
    pub fn check_builds(&self) -> Result<(), EngineError> {
        match self.kind {
            Kind::Apple => Err(EngineError::CannotBuild { kind: self.kind }),
            Kind::Docker | Kind::Podman => Ok(()),
        }
    }

    /// The engine's command, in a process group of its own: keys pressed at the terminal are ours to handle.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a short command, and returns what it printed.
    pub fn call(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String, EngineError> {
        self.call_within(args, CALL_DEADLINE)
    }

    pub fn call_within(
        &self,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
        deadline: Duration,
    ) -> Result<String, EngineError> {
        let mut command = self.command();
        command.args(args);
        let verb = command.get_args().next().unwrap_or_default().to_string_lossy().into_owned();
        let unrunnable = |source| EngineError::Unrunnable { kind: self.kind, source };
        let child = command.spawn().map_err(unrunnable)?;
        let group = Pid::from_child(&child);
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(child.wait_with_output()));
        let Ok(output) = receiver.recv_timeout(deadline) else {
            let _ = kill_process_group(group, Signal::KILL);
            return Err(EngineError::Timeout { kind: self.kind, verb, deadline });
        };
        let output = output.map_err(unrunnable)?;
        if output.status.success() {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        } else {
            Err(EngineError::from_stderr(self.kind, &verb, &String::from_utf8_lossy(&output.stderr)))
        }
    }
}

/// Spares each start a call to Docker, on a machine that has another engine too.
fn docker_listens() -> bool {
    let host = std::env::var("DOCKER_HOST").unwrap_or_else(|_| "unix:///var/run/docker.sock".into());
    host.strip_prefix("unix://").is_some_and(|socket| UnixStream::connect(socket).is_ok())
}
