//! A builder's images, asked for within a budget, and its failures in a recipe's terms.

use cofferdam_runtime::builder::{Build, Image, Step};
use cofferdam_runtime::{BuildError, Builder};

use crate::progress::{Announcer, feature_id};
use crate::{Budget, Event, Feature, ImageError, names};

#[derive(Clone, Copy)]
pub(crate) struct Images<'a> {
    pub(crate) builder: &'a dyn Builder,
    pub(crate) budget: Budget,
    pub(crate) report: &'a dyn Fn(Event),
}

/// The inner error is the builder's refusal.
type Transferred = Result<Result<(), String>, ImageError>;

impl Images<'_> {
    /// All of the images in one call, or nothing if the builder lacks any of them.
    pub(crate) fn inspect<const N: usize>(
        &self,
        references: [&str; N],
    ) -> Result<Option<[Image; N]>, ImageError> {
        Ok(self
            .inspect_all(&references)?
            .and_then(|images| images.try_into().ok()))
    }

    pub(crate) fn inspect_all(
        &self,
        references: &[&str],
    ) -> Result<Option<Vec<Image>>, ImageError> {
        let found = self.builder.inspect(references, self.budget.remaining());
        found.map_err(|error| self.failure(error, &[]))
    }

    /// Pulls it only if the builder lacks it and a registry may have it.
    pub(crate) fn find_base(&self, reference: &str) -> Result<Image, ImageError> {
        let unknown = |reason| ImageError::UnknownBase {
            reference: reference.to_owned(),
            reason,
        };
        let look = || {
            self.inspect([reference])
                .map_err(|error| refusal(error).map_or_else(|it| it, unknown))
        };
        let mut found = look()?;
        if found.is_none() && !names::is_local(reference) {
            (self.report)(Event::Pulling {
                image: reference.to_owned(),
            });
            self.pull(reference)?.map_err(unknown)?;
            found = look()?;
        }
        let [image] =
            found.ok_or_else(|| unknown(format!("{} does not have it", self.builder.name())))?;
        Ok(image)
    }

    /// `features` are those that it installs.
    pub(crate) fn build(&self, build: &Build<'_>, features: &[Feature]) -> Result<(), ImageError> {
        let announcer = Announcer::new(features, self.report);
        let built = self
            .builder
            .build(build, self.budget.remaining(), &|it| announcer.take(it));
        built.map_err(|error| self.failure(error, features))
    }

    pub(crate) fn tag(&self, image_id: &str, tag: &str) -> Result<(), ImageError> {
        let Err(error) = self.builder.tag(image_id, tag, self.budget.remaining()) else {
            return Ok(());
        };
        Err(match error.refusal() {
            Some(reason) => ImageError::InvalidTag {
                tag: tag.to_owned(),
                reason: reason.to_owned(),
            },
            None => self.failure(error, &[]),
        })
    }

    pub(crate) fn pull(&self, reference: &str) -> Transferred {
        self.transferred(
            self.builder
                .pull(reference, self.budget.remaining(), &|done, total| {
                    (self.report)(Event::Pulled { done, total })
                }),
            "pull",
            reference,
        )
    }

    pub(crate) fn refresh(&self, reference: &str) -> Result<(), ImageError> {
        let report = |done, total| (self.report)(Event::Pulled { done, total });
        Ok(self
            .builder
            .refresh(reference, self.budget.remaining(), &report)?)
    }

    pub(crate) fn push(&self, tag: &str) -> Transferred {
        self.transferred(self.builder.push(tag, self.budget.remaining()), "push", tag)
    }

    fn transferred(&self, result: Result<(), BuildError>, verb: &str, image: &str) -> Transferred {
        match result {
            Ok(()) => Ok(Ok(())),
            Err(BuildError::Late { output, .. }) => {
                Err(self.budget.spent(format!("the {verb} of {image}"), output))
            }
            Err(error) => refusal(error.into()).map(Err),
        }
    }

    fn failure(&self, error: BuildError, features: &[Feature]) -> ImageError {
        let named = |step| match step {
            Some(Step::Install(index)) => format!("the Feature `{}`", feature_id(features, index)),
            Some(Step::Other(text)) => format!("`{text}`"),
            None => "its start".into(),
        };
        match error {
            BuildError::Failed {
                step: Some(Step::Install(index)),
                output,
            } => ImageError::InstallFailed {
                feature: feature_id(features, index),
                output,
            },
            BuildError::Failed { step, output } => ImageError::BuildFailed {
                step: named(step),
                output,
            },
            BuildError::Late { step, output } => self.budget.spent(named(step), output),
            error => error.into(),
        }
    }
}

/// The builder's words if it said no, and otherwise the error.
fn refusal(error: ImageError) -> Result<String, ImageError> {
    match &error {
        ImageError::Builder(cause) => cause.refusal().map(str::to_owned).ok_or(error),
        _ => Err(error),
    }
}
