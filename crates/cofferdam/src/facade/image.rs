use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_devcontainer::feature::Request;
use cofferdam_diagnostic::Failure;
use cofferdam_image::Budget;
use cofferdam_launch::{BuildOptions, ConfigChoice, ImageOptions, User};

use super::error::Error;

/// An image to compose from a base and Features.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Image {
    base: String,
    toolchains: Vec<String>,
    features: Vec<(PathBuf, Vec<(String, String)>)>,
    timeout: Option<Duration>,
    engine: Option<String>,
}

impl Image {
    /// Starts from an image's name or bare ID.
    pub fn from_base(base: impl Into<String>) -> Self {
        Self {
            base: base.into(),
            ..Self::default()
        }
    }

    /// Adds `node`, `python`, `rust`, `go`, `container-runtime` or `tools`. Toolchains are
    /// installed before all other Features.
    pub fn toolchain(mut self, name: impl Into<String>) -> Self {
        self.toolchains.push(name.into());
        self
    }

    /// Adds the Feature in a folder, after those added so far.
    pub fn feature(mut self, folder: impl Into<PathBuf>, options: &[(&str, &str)]) -> Self {
        let options = options
            .iter()
            .map(|&(name, value)| (name.into(), value.into()));
        self.features.push((folder.into(), options.collect()));
        self
    }

    /// Sets one budget for the whole build.
    pub fn timeout(mut self, budget: Duration) -> Self {
        self.timeout = Some(budget);
        self
    }

    /// Chooses `docker` or `podman`. The default is `$COFFERDAM_ENGINE`, or else the first that
    /// answers.
    pub fn engine(mut self, name: impl Into<String>) -> Self {
        self.engine = Some(name.into());
        self
    }

    /// Returns the image's ID. Nothing is built if an image of the same inputs exists.
    ///
    /// As with `build --strict`, a Feature that asks for what a build cannot give, such as a mount,
    /// is an error.
    pub fn build(&self) -> Result<String, Error> {
        self.try_build().map_err(|failure| Error(failure.into()))
    }

    fn try_build(&self) -> Result<String, Failure> {
        let mut image = ImageOptions {
            base: Some(self.base.clone()),
            config: ConfigChoice::None,
            toolchains: self.toolchains.clone(),
            ..ImageOptions::default()
        };
        image.building.network = std::env::var("COFFERDAM_BUILD_NETWORK").ok();
        image.building.budget = Budget::start(self.timeout);
        for (folder, options) in &self.features {
            // A bare name would mean a built-in Feature.
            let reference = Path::new(".").join(folder).to_string_lossy().into_owned();
            image.features.push(Request {
                reference,
                options: options.iter().cloned().collect(),
            });
        }
        let options = BuildOptions {
            folder: ".".into(),
            image,
            strict: true,
            ..BuildOptions::default()
        };
        let build = |user: &User<'_>| Ok(cofferdam_launch::build(user, &options)?.result.image_id);
        super::as_user(self.engine.as_deref(), &Default::default(), build)
    }
}
