//! Docker and Podman as builders. Every question goes through their command lines, so their logins,
//! mirrors and trust settings apply.

mod argv;
mod lender;
mod output;
mod process;
mod test_container;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, io};

use cofferdam_diagnostic::log::command_line;
use serde_json::Value;

pub(crate) use self::lender::Lender;
use self::output::Output;
use self::process::Ending;
pub(crate) use self::process::Tail;
use super::{Engine, address};
use crate::EngineError;
use crate::builder::{
    Build, BuildError, Builder, Filter, Image, Progress, Source, Tagged, Test, TestContainer,
    Transferred,
};
use crate::kind::Kind;

type Result<T> = std::result::Result<T, BuildError>;

/// What a dry run shows on a machine that has no builder.
pub fn describe_usual(build: &Build<'_>) -> Vec<String> {
    argv::words(Kind::Docker, build)
}

impl Builder for Engine {
    fn name(&self) -> &'static str {
        self.named.kind.program()
    }

    fn scratch_folder(&self) -> io::Result<PathBuf> {
        // The snap has a /tmp of its own, and may read no hidden folder of the home.
        let Some(home) = env::home_dir().filter(|_| self.machine().is_snap) else {
            return Ok(env::temp_dir());
        };
        let folder = home.join("snap/docker/common");
        fs_err::create_dir_all(&folder)?;
        Ok(folder)
    }

    fn build(&self, build: &Build<'_>, limit: Duration, report: &dyn Fn(Progress)) -> Result<()> {
        self.check_usable(limit)?;
        let mut scratch = None;
        if let Source::Steps(steps) = build.source {
            fs_err::write(build.context.join("Dockerfile"), steps.render()?)?;
            scratch = Some(build.context);
        }
        let mut command = self.command();
        command
            .args(argv::args(self.kind(), build))
            .envs(argv::env(build))
            // Only the engine's own builder sees its images, and adds to them.
            .env(
                "BUILDX_BUILDER",
                address::docker_context(&self.named.address),
            );
        run(self.kind(), command, build, limit, scratch, report)
    }

    fn describe(&self, build: &Build<'_>) -> Vec<String> {
        argv::words(self.kind(), build)
    }

    fn inspect(&self, references: &[&str], limit: Duration) -> Result<Option<Vec<Image>>> {
        let args = [&["image", "inspect", "--"], references].concat();
        let answer = match process::ask(self, &args, limit) {
            Err(BuildError::Engine(error)) if error.is_not_found() => return Ok(None),
            answer => answer?,
        };
        match images(&answer) {
            Some(images) if images.len() == references.len() => Ok(Some(images)),
            _ => {
                let why = "its answer is not a list of images";
                Err(EngineError::from_stderr(self.kind(), "image inspect", why).into())
            }
        }
    }

    fn pull(&self, reference: &str, limit: Duration, _: Transferred<'_>) -> Result<()> {
        transfer(self, "pull", reference, limit)
    }

    fn push(&self, tag: &str, limit: Duration) -> Result<()> {
        transfer(self, "push", tag, limit)
    }

    fn tag(&self, image_id: &str, tag: &str, limit: Duration) -> Result<()> {
        process::ask(self, &["tag", "--", image_id, tag], limit)?;
        Ok(())
    }

    fn list(&self, filter: Filter<'_>) -> Result<Vec<Tagged>> {
        let filter = match filter {
            Filter::Label(key) => format!("label={key}"),
            Filter::TagPrefix(prefix) => format!("reference={prefix}*"),
        };
        let format = "{{.ID}} {{.Repository}} {{.Tag}}";
        let answer = self.call([
            "images",
            "--no-trunc",
            "--filter",
            &filter,
            "--format",
            format,
        ])?;
        let tagged = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [id, repository, tag] if tag != "<none>" => Some(Tagged {
                id: full_id(id),
                tag: format!("{repository}:{tag}"),
            }),
            _ => None,
        };
        Ok(answer.lines().filter_map(tagged).collect())
    }

    fn is_used(&self, image_id: &str) -> Result<bool> {
        let filter = format!("ancestor={}", image_id.trim_start_matches("sha256:"));
        Ok(!self
            .call(["ps", "--all", "--quiet", "--filter", &filter])?
            .is_empty())
    }

    fn remove(&self, tag: &str) -> Result<()> {
        match self.call(["rmi", "--", tag]) {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn ask(&self, image_id: &str, script: &str, limit: Duration) -> Result<String> {
        let name = format!("cofferdam-question-{:016x}", fastrand::u64(..));
        let walls = "--network=none --cap-drop=ALL --user=65534:65534 --pids-limit=1024 --log-driver=none \
            --no-healthcheck --pull=never --entrypoint=/bin/sh --";
        let machine = self.machine();
        let args = (["run", "--rm", "--name", &name].into_iter())
            .chain((!machine.is_snap).then_some("--security-opt=no-new-privileges"))
            .chain((!machine.drops.memory).then_some("--memory=2g"));
        let args = args.chain(walls.split(' ')).chain([image_id, "-c", script]);
        match self.call_within(args, limit) {
            Err(EngineError::Failed { stderr, .. }) if stderr.contains("/bin/sh") => {
                Ok(String::new())
            }
            // Its command may have been killed, for its time or for its output.
            Err(error @ (EngineError::Timeout { .. } | EngineError::Failed { .. })) => {
                crate::Runtime::remove(self, &name)?;
                Err(error.into())
            }
            answer => Ok(answer?),
        }
    }

    fn start_test<'a>(
        &'a self,
        test: &Test<'_>,
        output: &'a dyn Fn(&str),
    ) -> Result<Box<dyn TestContainer + 'a>> {
        Ok(Box::new(test_container::start(self, test, output)?))
    }
}

fn run(
    kind: Kind,
    command: Command,
    build: &Build<'_>,
    limit: Duration,
    scratch: Option<&Path>,
    report: &dyn Fn(Progress),
) -> Result<()> {
    tracing::debug!("run {}", argv::masked(kind, build));
    let mut output = Output::new(build.source, report);
    let ending = process::run(command, limit, scratch, &mut |line| match line {
        Some(line) => output.read(line),
        None => output.pause(),
    })?;
    let (step, output) = output.finish();
    match ending {
        Ending::Succeeded => Ok(()),
        Ending::Late => Err(BuildError::Late { step, output }),
        Ending::Failed if step.is_some() => Err(BuildError::Failed { step, output }),
        Ending::Failed if !build.secrets.is_empty() && output.contains("buildx") => {
            Err(BuildError::NeedsBuildKit)
        }
        Ending::Failed => match EngineError::from_stderr(kind, "build", &output) {
            EngineError::Failed { .. } => Err(BuildError::Failed { step, output }),
            unreached => Err(unreached.into()),
        },
    }
}

fn transfer(engine: &Engine, verb: &str, image: &str, limit: Duration) -> Result<()> {
    let mut command = engine.command();
    command.args([verb, "--", image]);
    tracing::debug!("run {}", command_line(&command));
    process::run_plain(command, limit, &|_| {})
}

fn images(answer: &str) -> Option<Vec<Image>> {
    let image = |found: &Value| {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let list = |value: &Value| value.as_array().into_iter().flatten().map(text).collect();
        let mut config = found["Config"].clone();
        // Podman has it at the top.
        if let Some((config, check)) = config.as_object_mut().zip(found.get("Healthcheck")) {
            config.insert("Healthcheck".into(), check.clone());
        }
        Some(Image {
            id: full_id(found["Id"].as_str()?),
            tags: list(&found["RepoTags"]),
            digests: list(&found["RepoDigests"]),
            architecture: text(&found["Architecture"]),
            ..Image::configured(&config)
        })
    };
    let all: Vec<Value> = serde_json::from_str(answer).ok()?;
    all.iter().map(image).collect()
}

/// Podman leaves the algorithm out.
fn full_id(id: &str) -> String {
    format!("sha256:{}", id.trim_start_matches("sha256:"))
}
