//! Container engines, driven through their own command lines, so that contexts, logins and
//! authorization plugins keep working.

mod address;
mod apple;
mod build;
mod cli;
mod container;
mod cover;
mod docker;
mod handle;
mod images;
mod machine;
mod recognition;
mod remote;
mod start;
mod walls;

use std::path::PathBuf;

use cofferdam_spec::Spec;
use cofferdam_store::Folders;
use cofferdam_wire::Setup;

pub use self::build::describe_usual;
pub(crate) use self::build::{Lender, Tail};
use self::cli::CALL_DEADLINE;
use self::container::{Container, OWNER_LABEL, STATE_LABEL};
pub(crate) use self::handle::Engine;
pub(crate) use self::machine::Machine;
pub(crate) use self::walls::{asked as asked_walls, bytes};
use crate::attached::Started;
use crate::builder::{Builder, Transferred};
use crate::error::EngineError;
use crate::kind::Kind;
use crate::runtime::{Cover, Description, Endpoint, Pending, Runtime, Sharing};

impl Runtime for Engine {
    fn endpoint(&self) -> Endpoint {
        Endpoint {
            name: self.named.kind.to_string(),
            address: Some(self.named.address.clone()),
        }
    }

    fn version(&self) -> Result<String, EngineError> {
        let version = self.ask_version()?;
        Ok(match self.kind() {
            kind if kind == self.named.kind => version,
            kind => format!("as {kind} {version}"),
        })
    }

    fn sharing(&self) -> Sharing {
        match self.named.kind {
            Kind::Apple => Sharing::Mounts,
            _ if self.is_remote() => Sharing::Copies,
            Kind::Docker | Kind::Podman => Sharing::Either,
        }
    }

    fn check(&self, spec: &Spec, folders: &Folders) -> Result<(), EngineError> {
        Runtime::describe(self, spec, folders)?;
        docker::check_enforced(self.kind(), &spec.limits, self.machine())
    }

    fn check_installed(&self, spec: &Spec) -> Result<(), EngineError> {
        let Some(wanted) = &spec.limits.oci_runtime else {
            return Ok(());
        };
        let known = match self.kind() {
            Kind::Docker => self
                .call([
                    "info",
                    "--format",
                    "{{range $name, $_ := .Runtimes}}{{println $name}}{{end}}",
                ])?
                .lines()
                .any(|name| name == wanted),
            Kind::Podman => match self.call([&format!("--runtime={wanted}"), "info"]) {
                Err(EngineError::Failed { .. }) => false,
                answer => answer.map(|_| true)?,
            },
            // Nothing is built for it, so its own refusal comes soon enough.
            Kind::Apple => true,
        };
        if known {
            Ok(())
        } else {
            Err(EngineError::UnknownRuntime {
                kind: self.kind(),
                name: wanted.clone(),
            })
        }
    }

    fn describe(&self, spec: &Spec, folders: &Folders) -> Result<Description, EngineError> {
        self.check_usable(CALL_DEADLINE)?;
        let container = Container::new(self.kind(), spec, folders, self.machine())?;
        let args = |name: &str| match self.kind() {
            Kind::Apple => apple::run_args(&container, name),
            Kind::Docker | Kind::Podman => docker::run_args(&container, name),
        };
        let name = crate::rights::container_name(spec, args("")?.join("\0"), container.kept);
        let argv = [vec![self.kind().to_string()], args(&name)?].concat();
        let walls = walls::of(&container);
        let Container {
            mounts,
            transport,
            kept,
            lent,
            filter,
            ..
        } = container;
        Ok(Description {
            container: name,
            mounts,
            transport,
            kept,
            lent: lent.into_iter().map(Into::into).collect(),
            files: Vec::from_iter(filter),
            walls,
            argv,
        })
    }

    fn image_to_run(&self, reference: &str, _: Transferred<'_>) -> Result<String, EngineError> {
        self.find_or_pull(reference)
    }

    fn start<'a>(
        &'a self,
        description: &'a Description,
        folders: &'a Folders,
        reuse: bool,
        setup: Setup,
    ) -> Pending<'a, Result<Started, EngineError>> {
        match self.is_remote() {
            true => Box::pin(remote::start(self, description, folders, reuse, setup)),
            false => Box::pin(start::start(self, description, folders, reuse, setup)),
        }
    }

    fn reopen<'a>(
        &'a self,
        description: &'a Description,
        folders: &'a Folders,
        setup: Setup,
    ) -> Pending<'a, Result<Option<Started>, EngineError>> {
        match self.is_remote() {
            true => Box::pin(remote::reopen(self, description, folders, setup)),
            false => Box::pin(start::reopen(self, description, folders, setup)),
        }
    }

    fn cover(
        &self,
        spec: &Spec,
        description: &Description,
        covers: &[Cover],
    ) -> Result<(), EngineError> {
        let args = cover::args(self.kind(), self.machine(), spec, description, covers)?;
        self.call(args).map(drop)
    }

    fn has_ended(&self, container: &str) -> bool {
        remote::ending(self, container).is_some()
    }

    fn stop(&self, container: &str) -> Result<(), EngineError> {
        unless_gone(self.call(["stop", "-t", "0", container]))
    }

    fn remove(&self, container: &str) -> Result<(), EngineError> {
        let args: &[&str] = match self.kind() {
            Kind::Docker => &["rm", "--force", "--volumes", container],
            // Podman would first ask it to stop, and wait.
            Kind::Podman => &["rm", "--force", "--volumes", "--time=0", container],
            Kind::Apple => &["delete", "--force", container],
        };
        match self.call(args) {
            Err(EngineError::Failed { stderr, .. }) if stderr.contains("already in progress") => {
                Ok(())
            }
            removed => unless_gone(removed),
        }
    }

    fn list(&self) -> Result<Vec<(String, PathBuf)>, EngineError> {
        if self.kind() == Kind::Apple {
            return apple::read_list(&self.call(["list", "--all", "--format", "json"])?);
        }
        let filter = match self.is_remote() {
            true => format!("label={OWNER_LABEL}={}", crate::far::owner()),
            false => format!("label={STATE_LABEL}"),
        };
        let template = format!("{{{{index .Config.Labels {STATE_LABEL:?}}}}}");
        let mut found = Vec::new();
        for name in self
            .call(["ps", "--all", "--format", "{{.Names}}", "--filter", &filter])?
            .lines()
        {
            match self.call(["container", "inspect", "--format", &template, name]) {
                Err(error) if error.is_not_found() => {}
                folder => found.push((name.to_owned(), folder?.trim_end_matches('\n').into())),
            }
        }
        Ok(found)
    }

    fn volumes(&self, prefix: &str) -> Result<Vec<String>, EngineError> {
        if self.kind() == Kind::Apple {
            return Ok(Vec::new());
        }
        let all = self.call(["volume", "ls", "--quiet"])?;
        let ours = all.lines().filter(|name| name.starts_with(prefix));
        Ok(ours.map(str::to_owned).collect())
    }

    fn remove_volume(&self, name: &str) -> Result<(), EngineError> {
        unless_gone(self.call(["volume", "rm", name]))
    }

    fn inspect(&self, container: &str) -> Result<String, EngineError> {
        self.call(["inspect", container])
    }

    fn builder(&self) -> Result<&dyn Builder, EngineError> {
        match self.named.kind {
            Kind::Apple => Err(EngineError::CannotBuild {
                name: Kind::Apple.program(),
            }),
            Kind::Docker | Kind::Podman => Ok(self),
        }
    }
}

fn unless_gone(answer: Result<String, EngineError>) -> Result<(), EngineError> {
    match answer {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}
