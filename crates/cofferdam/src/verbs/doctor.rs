//! `cofferdam doctor`

mod apparmor;
mod error;
mod place;
mod promises;
mod scene;
mod trial;

use std::io;
use std::process::{Command, ExitCode, Output};
use std::sync::Arc;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_runtime::Runtime;
use cofferdam_store::child::Child;

use self::error::DoctorError;
use self::place::Place;
use crate::answers::{Check, Examined};
use crate::context::Context;
use crate::output;

const OLDEST_GIT: [u32; 2] = [2, 36];
/// For each command of the trial. It is longer than a sandbox may take to start.
const DEADLINE: Duration = Duration::from_secs(360);

/// Check the engine, git and an image, and then try each of cofferdam's promises in a real sandbox
#[derive(Debug, clap::Args)]
pub(crate) struct Doctor {
    /// The image to try them in. It needs bash
    #[arg(long, value_name = "REF", default_value = cofferdam_image::DEFAULT_BASE)]
    image: String,
    /// Try the private Docker engine and an inner container too. An --image must hold Docker
    #[arg(long)]
    nested_docker: bool,
    /// In a cluster, the repository that the trial's image is pushed to
    #[arg(long, value_name = "REPO")]
    push: Option<String>,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn note<T>(&mut self, name: &'static str, result: Result<(T, String), Failure>) -> Option<T> {
        let (found, detail, error) = match result {
            Ok((found, detail)) => (Some(found), detail, None),
            Err(failure) => (None, failure.message.clone(), Some(failure)),
        };
        self.0.push(Check {
            name,
            passed: error.is_none(),
            detail,
            error,
        });
        found
    }

    fn show(&self, as_json: bool) {
        if as_json {
            return output::json(&Examined {
                checks: &self.0,
                error: self.failures().next(),
            });
        }
        let verdict = |check: &Check| if check.passed { "pass" } else { "FAIL" };
        output::table(
            self.0
                .iter()
                .map(|it| [verdict(it).into(), it.name.into(), it.detail.clone()]),
        );
        let mut hints: Vec<&str> = self
            .failures()
            .map(|failure| failure.hint.as_str())
            .collect();
        hints.dedup();
        for hint in hints {
            output::line(format_args!("hint: {hint}"));
        }
    }

    fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.0.iter().filter_map(|check| check.error.as_ref())
    }
}

impl Doctor {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let mut checks = Checks::default();
        let engine = checks.note("engine", engine(context));
        let git = checks.note(
            "git",
            git().map(|version| ((), version)).map_err(Failure::from),
        );
        let image = engine.as_ref().and_then(|engine| {
            let found = engine.image_to_run(&self.image, &|_, _| {});
            checks.note(
                "image",
                found
                    .map(|id| (id, self.image.clone()))
                    .map_err(Failure::from),
            )
        });
        if let (Some(engine), Some(()), Some(image)) = (engine, git, image) {
            let evidence = context.folders().and_then(|folders| {
                let subject = trial::Subject {
                    image: &image,
                    places: Place::all(engine.as_ref(), &folders, self.nested_docker)?,
                    push: self.push.as_deref(),
                    lacks_engine: self.image == cofferdam_image::DEFAULT_BASE,
                };
                let evidence = trial::hold(engine.as_ref(), &subject, folders)?;
                let beside = subject.places.iter().map(|it| format!(", with {it}"));
                let detail = format!(
                    "starts on a scratch repository{}",
                    String::from_iter(beside)
                );
                Ok((evidence, detail))
            });
            let evidence = checks.note("sandbox", evidence);
            if self.nested_docker {
                let part = apparmor::explain(evidence.is_some());
                checks.note(
                    "apparmor",
                    part.map(|it| ((), it.into())).map_err(Failure::from),
                );
            }
            for (name, promise, faults) in evidence.iter().flat_map(promises::judge) {
                let kept = faults.is_empty().then(|| ((), promise.into()));
                checks.note(name, kept.ok_or_else(|| DoctorError::Broken(faults).into()));
            }
        }
        checks.show(context.json);
        Ok(if checks.failures().count() == 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

fn engine(context: &Context) -> Result<(Arc<dyn Runtime>, String), Failure> {
    let engine = context.runtime()?;
    let detail = format!("{} {}", engine.endpoint().name, engine.version()?);
    Ok((engine, detail))
}

fn finish(command: Command, name: &str) -> io::Result<Output> {
    let ended = Child::new(command, DEADLINE).limit(1 << 20).run();
    ended.map_err(|error| io::Error::other(format!("{name}: {error}")))
}

fn git() -> Result<String, DoctorError> {
    let mut git = Command::new("git");
    git.arg("version");
    let output = finish(git, "git").map_err(|error| DoctorError::Git(error.to_string()))?;
    let version = String::from_utf8_lossy(&output.stdout)
        .trim()
        .replace("version ", "");
    let numbers: Vec<u32> = version
        .split([' ', '.'])
        .filter_map(|part| part.parse().ok())
        .collect();
    if numbers.as_slice() < OLDEST_GIT.as_slice() {
        return Err(DoctorError::Git(format!("`{version}` is too old")));
    }
    Ok(version)
}
