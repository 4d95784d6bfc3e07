//! The base and the Features that the options name.

use std::path::{Path, PathBuf};

use cofferdam_agent::Profile;
use cofferdam_devcontainer::config::FeatureRef;
use cofferdam_devcontainer::feature::Request;
use cofferdam_diagnostic::Failure;
use cofferdam_image::{Base, DockerfileBase, Feature, Recipe, Selection};
use cofferdam_registry::Store;

use crate::error::LaunchError;
use crate::options::ImageOptions;

/// The agent Feature creates both.
const AGENT_USER: &str = "agent";
const AGENT_WORKDIR: &str = "/workspace";

/// It downloads the published Features among them.
pub(crate) fn recipe(
    options: &ImageOptions,
    profile: Option<&Profile>,
    cache: &Path,
) -> Result<Recipe, Failure> {
    let user = profile.map(|_| AGENT_USER.to_owned());
    let selection = Selection {
        first: agent_feature(options, profile)?,
        user: user.clone(),
        pip: options.pip.clone(),
        toolchains: options.toolchains.clone(),
        features: options.features.clone(),
    };
    let requests = selection.requests()?;
    let mut features = Vec::new();
    if let Some(file) = &options.ca_bundle {
        features.push(Feature::ca_bundle(file)?);
    }
    for request in &requests {
        features.push(feature(request, options, cache)?);
    }
    let workdir = profile.map(|_| AGENT_WORKDIR.to_owned());
    Ok(Recipe {
        base: base(options),
        features,
        user,
        workdir,
        ..Recipe::default()
    })
}

fn base(options: &ImageOptions) -> Base {
    let Some(file) = &options.dockerfile else {
        return options.base.clone().map(Base::Image).unwrap_or_default();
    };
    let folder = || PathBuf::from(".").join(file.parent().unwrap_or(file));
    Base::Dockerfile(DockerfileBase {
        file: file.clone(),
        context: options.context.clone().unwrap_or_else(folder),
        target: options.target.clone(),
        args: options.build_args.clone(),
        base_image: options.base.clone(),
        options: Vec::new(),
    })
}

fn agent_feature(
    options: &ImageOptions,
    profile: Option<&Profile>,
) -> Result<Option<Request>, LaunchError> {
    let Some(profile) = profile else {
        return options
            .agent_version
            .as_ref()
            .map_or(Ok(None), |_| Err(LaunchError::VersionWithoutAgent));
    };
    let mut request =
        profile
            .feature
            .parse::<Request>()
            .map_err(|error| LaunchError::ProfileFeature {
                feature: profile.feature.clone(),
                reason: error.to_string(),
            })?;
    if let Some(version) = &options.agent_version {
        request
            .options
            .insert(profile.version_option.clone(), version.clone());
    }
    Ok(Some(request))
}

/// What is no folder and reads as a published Feature's name is downloaded.
fn feature(request: &Request, options: &ImageOptions, cache: &Path) -> Result<Feature, Failure> {
    let (name, budget) = (&request.reference, options.building.budget);
    match name.parse() {
        Ok(published @ (FeatureRef::Oci(_) | FeatureRef::Tarball(_)))
            if name.contains('/') && !Path::new(name).exists() =>
        {
            let fetched = Store::new(cache, options.freshness)
                .until(budget.deadline())
                .fetch(&published, None);
            let fetched =
                fetched.map_err(|why| budget.explain("the download of Features", why.into()))?;
            let mut feature = Feature::from_folder(&fetched.folder, request.options.clone())?;
            feature.label_id.clone_from(name);
            Ok(feature)
        }
        _ => Ok(Feature::load(request)?),
    }
}
