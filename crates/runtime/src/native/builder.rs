//! The native runtime as a builder.

use std::cell::RefCell;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use cofferdam_depot::Stored;
use cofferdam_wire::Job;

use super::errand::{self, Errand};
use super::images::unknown;
use super::{NAME, Native, test_container};
use crate::builder::{
    Build, BuildError, Builder, Filter, Image, OWN_IMAGES, Progress, Source, Tagged, Test,
    TestContainer, Transferred,
};
use crate::engine::Lender;
use crate::error::EngineError;

type Result<T> = std::result::Result<T, BuildError>;

const ANSWER_LIMIT: usize = 1 << 20;

/// As an engine that has been reached says no.
fn refusal(error: impl ToString) -> BuildError {
    BuildError::Failed {
        step: None,
        output: error.to_string(),
    }
}

fn image(stored: Stored) -> Image {
    Image {
        architecture: stored.config["architecture"]
            .as_str()
            .unwrap_or_default()
            .into(),
        id: stored.id,
        tags: stored.tags,
        digests: stored.digests,
        ..Image::configured(&stored.config["config"])
    }
}

impl Builder for Native {
    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_folder(&self) -> io::Result<PathBuf> {
        Ok(std::env::temp_dir())
    }

    fn build(&self, build: &Build<'_>, limit: Duration, report: &dyn Fn(Progress)) -> Result<()> {
        let depot = self.depot();
        let _hold = depot.hold().map_err(EngineError::from)?;
        let built = match build.source {
            Source::Steps(steps) => {
                let network = build.network.filter(|it| *it != "none");
                let lacking = (network.map(|it| format!("--build-network {it}"))).or(build
                    .cache_from
                    .first()
                    .map(|_| "--cache-from for Features".into()));
                if let Some(what) = lacking {
                    return Err(EngineError::NotNative { what }.into());
                }
                self.build_steps(
                    build,
                    steps,
                    self.stored(build.base.unwrap_or_default())?,
                    limit,
                    report,
                )?
            }
            Source::Dockerfile { file, .. } => {
                let what = format!(
                    "a Dockerfile ({}), since neither Docker, Podman nor Buildah is there to build it",
                    file.file_name().unwrap_or_default().display()
                );
                let lender = Lender::find().ok_or(EngineError::NotNative { what })?;
                let base = build
                    .base
                    .map(|it| self.name_for(&lender, it))
                    .transpose()?;
                let base = base.as_deref();
                lender.build(&Build { base, ..*build }, limit, report)?;
                self.borrow(&lender, build.tag)?
                    .ok_or_else(|| unknown(build.tag, "its builder has not kept it"))?
            }
        };
        Ok(depot.tag(&built.id, build.tag).map_err(EngineError::from)?)
    }

    fn describe(&self, build: &Build<'_>) -> Vec<String> {
        match build.source {
            Source::Steps(_) => vec![
                NAME.into(),
                "build".into(),
                format!("--tag={}", build.tag),
                build.context.display().to_string(),
            ],
            Source::Dockerfile { .. } => crate::describe_usual(build),
        }
    }

    fn inspect(&self, references: &[&str], _: Duration) -> Result<Option<Vec<Image>>> {
        let mut all = Vec::new();
        for reference in references {
            match self.find_or_borrow(reference) {
                Ok(Some(stored)) => all.push(image(stored)),
                Ok(None) => return Ok(None),
                Err(EngineError::UnknownImage { why, .. }) => return Err(refusal(why)),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Some(all))
    }

    fn pull(&self, reference: &str, limit: Duration, report: Transferred<'_>) -> Result<()> {
        let began = Instant::now();
        match self.fetch(reference, limit, report) {
            Err(EngineError::UnknownImage { why, .. }) if began.elapsed() >= limit => {
                Err(BuildError::Late {
                    step: None,
                    output: why,
                })
            }
            Err(EngineError::UnknownImage { why, .. }) => Err(refusal(why)),
            pulled => Ok(pulled.map(drop)?),
        }
    }

    fn refresh(&self, reference: &str, limit: Duration, report: Transferred<'_>) -> Result<()> {
        Ok(self.fetch_again(reference, limit, report)?)
    }

    fn push(&self, tag: &str, limit: Duration) -> Result<()> {
        if self.building_ids() == cofferdam_wire::native::Ids::OwnAsRoot {
            return Err(EngineError::NeedsIds {
                what: "an image whose files keep their owners for a push",
            }
            .into());
        }
        self.probe()?;
        self.depot()
            .push(tag, Instant::now().checked_add(limit))
            .map(drop)
            .map_err(refusal)
    }

    fn tag(&self, image_id: &str, tag: &str, _: Duration) -> Result<()> {
        // A build's name for its base keeps it no longer than anything stands on it.
        match tag.starts_with(&format!("{OWN_IMAGES}:base-")) {
            true => self.depot().tag_loosely(image_id, tag).map_err(refusal),
            false => self.depot().tag(image_id, tag).map_err(refusal),
        }
    }

    fn list(&self, filter: Filter<'_>) -> Result<Vec<Tagged>> {
        let mut all = Vec::new();
        for Image {
            id, tags, labels, ..
        } in self
            .depot()
            .list()
            .map_err(EngineError::from)?
            .into_iter()
            .map(image)
        {
            let fits = |tag: &String| match filter {
                Filter::Label(key) => labels.contains_key(key),
                Filter::TagPrefix(prefix) => tag.starts_with(prefix),
            };
            all.extend(tags.into_iter().filter(fits).map(|tag| Tagged {
                id: id.clone(),
                tag,
            }));
        }
        Ok(all)
    }

    fn is_used(&self, image_id: &str) -> Result<bool> {
        let (depot, used) = (self.depot(), self.used_layers());
        let found = depot.find(image_id).map_err(EngineError::from)?;
        Ok(found.is_some_and(|it| {
            it.layers
                .last()
                .is_some_and(|top| used.contains(&depot.layer_folder(top)))
        }))
    }

    fn remove(&self, tag: &str) -> Result<()> {
        if let Some(lender) = tag
            .starts_with(&format!("{OWN_IMAGES}:dockerfile-"))
            .then(Lender::find)
            .flatten()
        {
            lender.remove(tag);
        }
        Ok(self.depot().untag(tag).map_err(EngineError::from)?)
    }

    fn collect(&self, kept: &[String], dry_run: bool) -> Result<Vec<String>> {
        Ok(self.collect_images(kept, dry_run)?)
    }

    fn ask(&self, image_id: &str, script: &str, limit: Duration) -> Result<String> {
        let image = self.stored(image_id)?;
        let folder = self.depot().draft().map_err(EngineError::from)?;
        let errand = Errand::start(
            self,
            folder.path(),
            self.blueprint(Some(&image), &errand::rights()),
            false,
            limit,
        )?;
        let job = Job {
            argv: ["/bin/sh", "-c", script].map(Into::into).into(),
            cwd: "/".into(),
            ..Job::default()
        };
        let answer = RefCell::new(String::new());
        let take = |which, line: &str| {
            if which == cofferdam_wire::Stdio::Out && answer.borrow().len() < ANSWER_LIMIT {
                *answer.borrow_mut() += &format!("{line}\n");
            }
        };
        match errand.run(job, &mut io::empty(), &take) {
            Ok(()) | Err(BuildError::Failed { .. }) => Ok(answer.take()),
            Err(error) => Err(error),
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
