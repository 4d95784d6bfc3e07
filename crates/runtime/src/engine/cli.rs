//! Finds an engine's command line, and calls it with a deadline.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::time::Duration;

use cofferdam_store::child::{Child, ChildError};

use crate::error::EngineError;
use crate::kind::Kind;

/// How long a call that only reads or changes the engine's records may take.
const CALL_DEADLINE: Duration = Duration::from_secs(60);
const PROBE_DEADLINE: Duration = Duration::from_secs(10);

/// These say which instance of an engine its command talks to.
const ADDRESS_VARIABLES: [&str; 6] = [
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_TLS_VERIFY",
    "DOCKER_CERT_PATH",
    "CONTAINER_HOST",
    "CONTAINER_CONNECTION",
];

impl FromStr for Kind {
    type Err = EngineError;

    fn from_str(name: &str) -> Result<Self, EngineError> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.program() == name)
            .ok_or_else(|| EngineError::Unsupported {
                name: name.to_owned(),
            })
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Engine {
    kind: Kind,
    program: PathBuf,
    /// In place of this process's [`ADDRESS_VARIABLES`].
    address: Option<BTreeMap<String, String>>,
}

impl Engine {
    /// The named engine, or else the first that answers.
    pub(crate) fn find(wanted: Option<Kind>) -> Result<Self, EngineError> {
        let installed: Vec<Self> = Kind::ALL
            .into_iter()
            .filter(|kind| wanted.map_or(kind.is_native(), |wanted| wanted == *kind))
            .filter_map(|kind| {
                Some(Self {
                    kind,
                    program: which::which(kind.program()).ok()?,
                    address: None,
                })
            })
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
            match engine.ask_version() {
                Ok(_) => return Ok(engine),
                Err(failure) => first_failure.get_or_insert(failure),
            };
        }
        Err(first_failure.unwrap_or(EngineError::Missing { wanted }))
    }

    pub(crate) fn at(self, address: Option<BTreeMap<String, String>>) -> Self {
        Self { address, ..self }
    }

    pub(super) fn address(&self) -> BTreeMap<String, String> {
        if let Some(address) = &self.address {
            return address.clone();
        }
        let set = |name: &str| {
            Some((
                name.to_owned(),
                env::var(name).ok().filter(|it| !it.is_empty())?,
            ))
        };
        let mut address: BTreeMap<_, _> = ADDRESS_VARIABLES.into_iter().filter_map(set).collect();
        if self.kind == Kind::Docker && !address.contains_key("DOCKER_HOST") {
            address
                .entry("DOCKER_CONTEXT".into())
                .or_insert_with(docker_context);
        }
        address
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    /// It fails unless the engine answers.
    pub(super) fn ask_version(&self) -> Result<String, EngineError> {
        let ask = |args: &[&str]| self.call_within(args, PROBE_DEADLINE);
        let version = match self.kind {
            Kind::Docker => ask(&["version", "--format", "{{.Server.Version}}"]),
            Kind::Podman => ask(&["info", "--format", "{{.Version.Version}}"]),
            Kind::Apple => ask(&["list", "--quiet"]).and_then(|_| ask(&["--version"])),
        };
        Ok(version?.trim().to_owned())
    }

    /// The engine's command, in a process group of its own: keys pressed at the terminal are ours
    /// to handle.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if let Some(address) = &self.address {
            for name in ADDRESS_VARIABLES {
                command.env_remove(name);
            }
            command.envs(address);
        }
        command
    }

    /// Runs a short command, and returns what it printed.
    pub(crate) fn call(
        &self,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<String, EngineError> {
        self.call_within(args, CALL_DEADLINE)
    }

    pub(crate) fn call_within(
        &self,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
        deadline: Duration,
    ) -> Result<String, EngineError> {
        let mut command = self.command();
        command.args(args);
        let verb = command
            .get_args()
            .next()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let kind = self.kind;
        let output = Child::new(command, deadline)
            .run()
            .map_err(|error| match error {
                ChildError::Spawn(source) | ChildError::Io(source) => {
                    EngineError::Unrunnable { kind, source }
                }
                ChildError::Late(_) => EngineError::Timeout {
                    kind,
                    verb: verb.clone(),
                    deadline,
                },
                other => EngineError::Failed {
                    kind,
                    verb: verb.clone(),
                    stderr: other.to_string(),
                },
            })?;
        if output.status.success() {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        } else {
            Err(EngineError::from_stderr(
                self.kind,
                &verb,
                &String::from_utf8_lossy(&output.stderr),
            ))
        }
    }
}

/// The one that `docker context use` chose.
fn docker_context() -> String {
    let chosen = || {
        let usual = || Some(env::home_dir()?.join(".docker"));
        let folder = env::var_os("DOCKER_CONFIG")
            .map(PathBuf::from)
            .or_else(usual)?;
        let config: serde_json::Value =
            serde_json::from_slice(&std::fs::read(folder.join("config.json")).ok()?).ok()?;
        config["currentContext"]
            .as_str()
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
    };
    chosen().unwrap_or_else(|| "default".into())
}

/// Spares each start a call to Docker, on a machine that has another engine too.
fn docker_listens() -> bool {
    let host = env::var("DOCKER_HOST").unwrap_or_else(|_| "unix:///var/run/docker.sock".into());
    host.strip_prefix("unix://")
        .is_some_and(|socket| UnixStream::connect(socket).is_ok())
}
