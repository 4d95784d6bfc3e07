//! Finds an engine, and drives it as what it proves to be.

use std::ffi::OsStr;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;

use super::address::{self, Address};
use super::cli::{CALL_DEADLINE, Cli, PROBE_DEADLINE};
use super::machine::Machine;
use super::recognition::{Known, recognise};
use crate::error::EngineError;
use crate::kind::Kind;

#[derive(Debug, Clone)]
pub(crate) struct Engine {
    /// The command as the user knows it.
    pub(super) named: Cli,
    known: Arc<OnceLock<Known>>,
    is_remote: Arc<OnceLock<bool>>,
}

impl Engine {
    /// The named engine, or else the first that answers.
    pub(crate) fn find(wanted: Option<Kind>) -> Result<Self, EngineError> {
        let at_hand = |kind: Kind| {
            let named = Cli {
                kind,
                program: which::which(kind.program()).ok()?,
                address: address::present(kind),
            };
            Some(Self::new(named))
        };
        let installed: Vec<Self> = Kind::ALL
            .into_iter()
            .filter(|kind| wanted.map_or(kind.is_native(), |wanted| wanted == *kind))
            .filter_map(at_hand)
            .collect();
        // With nothing to choose between, the first real call tells as much as a probe would.
        if let [only] = installed.as_slice() {
            return Ok(only.clone());
        }
        let mut first_failure = None;
        for engine in installed {
            if engine.named.kind == Kind::Docker && address::docker_listens() {
                return Ok(engine);
            }
            match engine.ask_version() {
                Ok(_) => return Ok(engine),
                Err(failure) => first_failure.get_or_insert(failure),
            };
        }
        Err(first_failure.unwrap_or(EngineError::Missing { wanted }))
    }

    fn new(named: Cli) -> Self {
        Self {
            named,
            known: Arc::default(),
            is_remote: Arc::default(),
        }
    }

    pub(crate) fn at(self, address: Option<Address>) -> Self {
        match address {
            Some(address) => Self::new(Cli {
                address,
                ..self.named
            }),
            None => self,
        }
    }

    /// An engine that is silent is awaited once.
    fn learn(&self, limit: Duration) -> Result<&Known, EngineError> {
        let mut late = None;
        let known = self.known.get_or_init(|| {
            recognise(&self.named, limit).unwrap_or_else(|error| {
                late = Some(error);
                Known::assumed(&self.named)
            })
        });
        late.map_or(Ok(known), Err)
    }

    fn known(&self) -> &Known {
        self.learn(CALL_DEADLINE).or_log("recognise the engine");
        self.known.get_or_init(|| Known::assumed(&self.named))
    }

    /// Fails for an engine that is silent, or that no command here can drive.
    pub(super) fn check_usable(&self, limit: Duration) -> Result<(), EngineError> {
        match self.learn(limit.min(CALL_DEADLINE))?.lacks_podman {
            true => Err(EngineError::NeedsPodman),
            false => Ok(()),
        }
    }

    pub(super) fn kind(&self) -> Kind {
        self.known().cli.kind
    }

    pub(super) fn machine(&self) -> Machine {
        Machine {
            is_remote: self.is_remote(),
            ..self.known().machine
        }
    }

    /// By its address alone.
    pub(super) fn is_remote(&self) -> bool {
        let Cli { kind, address, .. } = &self.named;
        let of_connection = || {
            let wanted = address.get("CONTAINER_CONNECTION")?;
            let args = [
                "system",
                "connection",
                "list",
                "--format",
                "{{.URI}} {{.Name}}",
            ];
            let all = self
                .named
                .call(args, PROBE_DEADLINE)
                .or_log("list Podman's connections")?;
            let mut all = all.lines().filter_map(|it| it.split_once(' '));
            all.find(|it| it.1 == wanted).map(|it| it.0.to_owned())
        };
        *self.is_remote.get_or_init(|| {
            let url = match kind {
                Kind::Docker => Some(address::docker_host(address)),
                Kind::Podman => of_connection().or_else(|| address.get("CONTAINER_HOST").cloned()),
                Kind::Apple => None,
            };
            url.is_some_and(|url| address::is_elsewhere(*kind, &url))
        })
    }

    /// For arguments that may hold a secret.
    pub(super) fn call_quietly(&self, args: &[String]) -> Result<(), EngineError> {
        let shown = format!("{} {}", self.kind(), super::start::without_values(args));
        self.known()
            .cli
            .call_shown(args, CALL_DEADLINE, Some(shown))
            .map(drop)
    }

    /// It fails unless the engine answers.
    pub(super) fn ask_version(&self) -> Result<String, EngineError> {
        self.check_usable(PROBE_DEADLINE)?;
        let ask = |args: &[&str]| self.call_within(args, PROBE_DEADLINE);
        let version = match self.kind() {
            Kind::Docker => ask(&["version", "--format", "{{.Server.Version}}"]),
            Kind::Podman => ask(&["info", "--format", "{{.Version.Version}}"]),
            Kind::Apple => ask(&["list", "--quiet"]).and_then(|_| ask(&["--version"])),
        };
        Ok(version?.trim().to_owned())
    }

    pub(super) fn command(&self) -> Command {
        self.known().cli.command()
    }

    /// Runs a short command, and returns what it printed.
    pub(super) fn call(
        &self,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<String, EngineError> {
        self.call_within(args, CALL_DEADLINE)
    }

    pub(super) fn call_within(
        &self,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
        deadline: Duration,
    ) -> Result<String, EngineError> {
        let known = self.learn(deadline.min(CALL_DEADLINE))?;
        known.cli.call(args, deadline)
    }
}
