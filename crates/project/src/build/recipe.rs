//! What a configuration adds to a recipe beside its base and Features, and what it cannot add.

use cofferdam_devcontainer::config::{Base, host_variables};
use cofferdam_image::{DEFAULT_BASE, Recipe};

use crate::config::{Choices, Configuration};
use crate::dockerfile::Dockerfile;

/// A recipe that only names the users.
pub(super) fn users(
    Configuration {
        config, variables, ..
    }: &Configuration,
) -> Recipe {
    let user = |user: &Option<String>| {
        user.as_ref()
            .map(|user| variables.expand(user))
            .filter(|user| !user.is_empty())
    };
    Recipe {
        container_user: user(&config.metadata.container_user),
        remote_user: user(&config.metadata.remote_user),
        ..Recipe::default()
    }
}

/// Puts the configuration into the last layer, so that a change to a command reinstalls nothing.
pub(crate) fn top_recipe(configuration: &Configuration, mut recipe: Recipe) -> Recipe {
    let Configuration {
        config, variables, ..
    } = configuration;
    for (name, value) in &config.metadata.container_env {
        let is_name =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_name && variables.expand(&value.0) == value.0 && !value.0.contains(['\n', '\r']) {
            recipe.env.extend([(name.clone(), value.0.clone())]);
        }
    }
    recipe.label_entries.push(config.label_entry());
    let Recipe {
        container_user,
        remote_user,
        ..
    } = users(configuration);
    Recipe {
        container_user,
        remote_user,
        ..recipe
    }
}

/// Faults of the file, and the host variables that a build does not get.
pub(crate) fn warnings(configuration: &Configuration, choices: &Choices) -> Vec<String> {
    let config = &configuration.config;
    let mut unset = match &config.base {
        Base::Image(name) => host_variables(name),
        Base::Dockerfile(build) => Dockerfile::host_variables(build),
        Base::Unspecified => Vec::new(),
    };
    unset.extend(
        config
            .features
            .iter()
            .flat_map(|wanted| host_variables(&wanted.options.to_string())),
    );
    let mut warnings = config.warnings.clone();
    for name in unset {
        warnings.push(format!(
            "the build reads ${name} as unset: no host variable goes into an image"
        ));
    }
    if configuration.is_present()
        && config.base == Base::Unspecified
        && config.compose.is_none()
        && choices.base.is_none()
    {
        let origin = configuration.origin();
        warnings.push(format!(
            "{origin} names no image or Dockerfile, so the base is {DEFAULT_BASE}"
        ));
    }
    warnings
}
