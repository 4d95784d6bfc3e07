//! The base and the Features that the options name.

use std::path::{Path, PathBuf};

use cofferdam_agent::Profile;
use cofferdam_devcontainer::config::FeatureRef;
use cofferdam_devcontainer::feature::Request;
use cofferdam_diagnostic::Failure;
use cofferdam_image::{Base, DockerfileBase, Feature, Language, Recipe, Selection};
use cofferdam_registry::Store;

use crate::error::LaunchError;
use crate::options::ImageOptions;

/// The agent Feature creates both.
const AGENT_USER: &str = "agent";
const AGENT_WORKDIR: &str = "/workspace";

/// What the options name, before the project has had its say.
pub(crate) struct Named {
    pub(crate) recipe: Recipe,
    selection: Selection,
    /// Those of the recipe's last Features, one for each.
    requests: Vec<Request>,
    /// Whether a project with no configuration gets the tools and its toolchains unasked.
    pub(crate) is_automatic: bool,
}

impl Named {
    /// It downloads the published Features among them.
    pub(crate) fn new(
        options: &ImageOptions,
        profile: Option<&Profile>,
        cache: &Path,
    ) -> Result<Self, Failure> {
        let user = profile.map(|_| AGENT_USER.to_owned());
        let selection = Selection {
            first: agent_feature(options, profile)?,
            user: user.clone(),
            apt: options.apt.clone(),
            pip: options.pip.clone(),
            toolchains: options.toolchains.clone(),
            features: options.features.clone(),
            ..Selection::default()
        };
        let requests = selection.requests()?;
        let mut features = Vec::new();
        if let Some(file) = &options.ca_bundle {
            features.push(Feature::ca_bundle(file)?);
        }
        for request in &requests {
            features.push(feature(request, options, cache)?);
        }
        // The built-in Features need Debian, which another agent's Feature does not vouch for.
        let is_debian =
            |agent: &Request| options.base.is_none() || agent.reference.starts_with("builtin:");
        Ok(Self {
            is_automatic: options.dockerfile.is_none()
                && selection.first.as_ref().is_some_and(is_debian),
            recipe: Recipe {
                base: base(options),
                features,
                user,
                workdir: profile.map(|_| AGENT_WORKDIR.to_owned()),
                ..Recipe::default()
            },
            selection,
            requests,
        })
    }

    pub(crate) fn add_engine(&mut self) {
        self.selection.toolchains.push("container-runtime".into());
    }

    /// The languages give the toolchains their versions. With `adds`, they also bring their own.
    pub(crate) fn with_languages(
        mut self,
        languages: &[Language],
        adds: bool,
    ) -> Result<Recipe, Failure> {
        let selection = Selection {
            languages: languages.to_vec(),
            is_automatic: adds,
            ..self.selection
        };
        let features = &mut self.recipe.features;
        let loaded = features.split_off(features.len() - self.requests.len());
        for request in selection.requests()? {
            features.push(match self.requests.iter().position(|it| *it == request) {
                Some(index) => loaded[index].clone(),
                None => Feature::load(&request)?,
            });
        }
        Ok(Recipe {
            hints: selection.hints(),
            ..self.recipe
        })
    }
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
