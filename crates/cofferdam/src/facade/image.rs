use std::path::PathBuf;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_image::{Base, Budget, Composer, Feature, Recipe, Selection, Settings};
use cofferdam_sandbox::Folders;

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
        Self { base: base.into(), ..Self::default() }
    }

    /// Adds `rust`, `go` or `container-runtime`. Toolchains are installed before all other Features.
    pub fn toolchain(mut self, name: impl Into<String>) -> Self {
        self.toolchains.push(name.into());
        self
    }

    /// Adds the Feature in a folder, after those added so far.
    pub fn feature(mut self, folder: impl Into<PathBuf>, options: &[(&str, &str)]) -> Self {
        let options = options.iter().map(|&(name, value)| (name.into(), value.into()));
        self.features.push((folder.into(), options.collect()));
        self
    }

    /// Sets one budget for the whole build.
    pub fn timeout(mut self, budget: Duration) -> Self {
        self.timeout = Some(budget);
        self
    }

    /// Chooses `docker` or `podman`. The default is `$COFFERDAM_ENGINE`, or else the first that answers.
    pub fn engine(mut self, name: impl Into<String>) -> Self {
        self.engine = Some(name.into());
        self
    }

    /// Returns the image's ID. Nothing is built if an image of the same inputs exists.
    ///
    /// As with `build --strict`, a Feature that asks for what a build cannot give, such as a mount, is an error.
    pub fn build(&self) -> Result<String, Error> {
        self.try_build().map_err(|failure| Error(failure.into()))
    }

    fn try_build(&self) -> Result<String, Failure> {
        let toolchains =
            Selection { toolchains: self.toolchains.clone(), ..Selection::default() }.requests()?;
        let folders = (self.features.iter())
            .map(|(folder, options)| Feature::from_folder(folder, options.iter().cloned().collect()));
        let features = toolchains.iter().map(Feature::load).chain(folders).collect::<Result<_, _>>()?;
        let recipe = Recipe { base: Base::Image(self.base.clone()), features, ..Recipe::default() };
        let concerns = recipe.concerns()?;
        if !concerns.is_empty() {
            return Err(cofferdam_image::StrictRefusal(concerns).into());
        }
        let engine = super::engine(self.engine.as_deref())?;
        engine.check_builds()?;
        let network = std::env::var("COFFERDAM_BUILD_NETWORK").ok();
        let settings = Settings { budget: Budget::start(self.timeout), network, ..Settings::default() };
        Ok(Composer::new(&engine, &Folders::of_user()?, &settings, &drop).build(&recipe)?.image_id)
    }
}
