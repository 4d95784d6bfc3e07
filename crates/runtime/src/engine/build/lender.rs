//! Another program on this machine that has images, and builds Dockerfiles, for a runtime that does not.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use cofferdam_store::child::Child;

use super::{Result, argv};
use crate::builder::{Build, Builder, Progress};
use crate::engine::Engine;
use crate::kind::Kind;

const SHORT: Duration = Duration::from_secs(60);

pub(crate) enum Lender {
    Engine(Engine),
    Buildah(PathBuf),
}

impl Lender {
    pub(crate) fn find() -> Option<Self> {
        let engine = Engine::find(None)
            .ok()
            .filter(|it| it.ask_version().is_ok());
        engine
            .map(Self::Engine)
            .or_else(|| which::which("buildah").ok().map(Self::Buildah))
    }

    fn command(&self) -> Command {
        match self {
            Self::Engine(engine) => engine.command(),
            Self::Buildah(program) => {
                let mut command = Command::new(program);
                command.process_group(0);
                command
            }
        }
    }

    /// The image's ID, if it has that image.
    pub(crate) fn image_id(&self, reference: &str) -> Option<String> {
        let mut command = self.command();
        match self {
            Self::Engine(_) => command.args(["image", "inspect", "--format={{.Id}}"]),
            Self::Buildah(_) => {
                command.args(["inspect", "--type=image", "--format={{.FromImageID}}"])
            }
        };
        command.args(["--", reference]);
        let answer = Child::new(command, SHORT)
            .run()
            .ok()
            .filter(|it| it.status.success())?;
        Some(super::full_id(str::from_utf8(&answer.stdout).ok()?.trim()))
    }

    /// One of the image's tags.
    pub(crate) fn name_of(&self, image_id: &str) -> Option<String> {
        let Self::Engine(engine) = self else {
            return None;
        };
        let image = engine.inspect(&[image_id], SHORT).ok()??.pop()?;
        image.tags.into_iter().next()
    }

    /// A command that prints the image as an archive.
    pub(crate) fn save(&self, image_id: &str) -> Command {
        let mut command = self.command();
        match self {
            Self::Engine(_) => command.args(["save", image_id]),
            Self::Buildah(_) => {
                command.args(["push", "--quiet", image_id, "docker-archive:/dev/stdout"])
            }
        };
        command
    }

    pub(crate) fn build(
        &self,
        build: &Build<'_>,
        limit: Duration,
        report: &dyn Fn(Progress),
    ) -> Result<()> {
        if let Self::Engine(engine) = self {
            return engine.build(build, limit, report);
        }
        // Podman builds with Buildah's code, and takes its flags.
        let mut command = self.command();
        command.args(argv::args(Kind::Podman, build));
        super::run(Kind::Podman, command, build, limit, None, report)
    }

    /// An image that is absent, or in use, stays as it is.
    pub(crate) fn remove(&self, tag: &str) {
        let mut command = self.command();
        command.args(["rmi", "--", tag]);
        cofferdam_diagnostic::log::OrLog::or_log(
            Child::new(command, SHORT).run(),
            "remove a lent image",
        );
    }
}
