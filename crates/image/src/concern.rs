//! What a build cannot honour. A strict build refuses it, and any other names it.

use std::fmt;

use cofferdam_devcontainer::feature::{OptionKind, OptionSpec, option_text, stands_for};
use serde::Serialize;

use crate::{Feature, ImageError, Recipe};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Concern {
    RunTimeFields {
        feature: String,
        fields: Vec<String>,
    },
    UnknownFields {
        feature: String,
        fields: Vec<String>,
    },
    UndeclaredOption {
        feature: String,
        option: String,
    },
    UnsetOption {
        feature: String,
        option: String,
    },
    UnlistedValue {
        feature: String,
        option: String,
        allowed: Vec<String>,
    },
    Order {
        feature: String,
        after: String,
    },
    Repeated {
        feature: String,
    },
}

impl Recipe {
    /// Fails if a Feature's `dependsOn` is not met, since its script would then run without what it
    /// needs.
    pub fn concerns(&self) -> Result<Vec<Concern>, ImageError> {
        let mut concerns = Vec::new();
        for (index, feature) in self.features.iter().enumerate() {
            let (earlier, later) = (&self.features[..index], &self.features[index + 1..]);
            let id = || feature.metadata.id.clone();
            if let Some(unmet) = feature
                .metadata
                .depends_on
                .keys()
                .find(|needed| !holds(earlier, needed))
            {
                return Err(ImageError::MissingDependency {
                    feature: id(),
                    dependency: unmet.clone(),
                });
            }
            concerns.extend(of_fields(feature));
            concerns.extend(of_options(feature));
            let late = feature
                .metadata
                .installs_after
                .iter()
                .filter(|after| holds(later, after));
            concerns.extend(late.map(|after| Concern::Order {
                feature: id(),
                after: after.clone(),
            }));
            if earlier
                .iter()
                .any(|other| other.files == feature.files && other.options == feature.options)
            {
                concerns.push(Concern::Repeated { feature: id() });
            }
        }
        Ok(concerns)
    }
}

fn holds(features: &[Feature], reference: &str) -> bool {
    features
        .iter()
        .any(|feature| stands_for(&feature.metadata, &feature.label_id, reference))
}

fn of_fields(feature: &Feature) -> Vec<Concern> {
    let id = || feature.metadata.id.clone();
    let run_time: Vec<_> = feature
        .metadata
        .run_time_fields()
        .map(|(name, _)| name.clone())
        .collect();
    let unknown: Vec<_> = feature.metadata.unknown_fields().cloned().collect();
    let mut concerns = Vec::new();
    if !run_time.is_empty() {
        concerns.push(Concern::RunTimeFields {
            feature: id(),
            fields: run_time,
        });
    }
    if !unknown.is_empty() {
        concerns.push(Concern::UnknownFields {
            feature: id(),
            fields: unknown,
        });
    }
    concerns
}

fn of_options(feature: &Feature) -> Vec<Concern> {
    let id = || feature.metadata.id.clone();
    let mut concerns = Vec::new();
    for (option, value) in &feature.options {
        match feature.metadata.options.get(option).map(allowed_values) {
            None => concerns.push(Concern::UndeclaredOption {
                feature: id(),
                option: option.clone(),
            }),
            Some(allowed) if allowed.is_empty() || allowed.contains(value) => {}
            Some(allowed) => concerns.push(Concern::UnlistedValue {
                feature: id(),
                option: option.clone(),
                allowed,
            }),
        }
    }
    for (option, spec) in &feature.metadata.options {
        if spec.default.is_none() && !feature.options.contains_key(option) {
            concerns.push(Concern::UnsetOption {
                feature: id(),
                option: option.clone(),
            });
        }
    }
    concerns
}

fn allowed_values(spec: &OptionSpec) -> Vec<String> {
    match spec.kind {
        OptionKind::Boolean => vec!["true".into(), "false".into()],
        OptionKind::String => spec.allowed.iter().filter_map(option_text).collect(),
    }
}

impl fmt::Display for Concern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RunTimeFields { feature, fields } => write!(
                f,
                "`{feature}` has run-time fields, which a build can only put in the devcontainer.metadata label: {}",
                fields.join(", ")
            ),
            Self::UnknownFields { feature, fields } => {
                write!(
                    f,
                    "`{feature}` has unknown fields, which have no effect: {}",
                    fields.join(", ")
                )
            }
            Self::UndeclaredOption { feature, option } => {
                write!(f, "`{feature}` declares no option `{option}`")
            }
            Self::UnsetOption { feature, option } => {
                write!(
                    f,
                    "the option `{option}` of `{feature}` has neither a value nor a default"
                )
            }
            Self::UnlistedValue {
                feature,
                option,
                allowed,
            } => {
                write!(
                    f,
                    "the option `{option}` of `{feature}` should be one of {}",
                    allowed.join(", ")
                )
            }
            Self::Order { feature, after } => {
                write!(
                    f,
                    "`{feature}` lists `{after}` in installsAfter, but comes before it"
                )
            }
            Self::Repeated { feature } => {
                write!(f, "`{feature}` is installed twice with the same options")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn concerns(features: &[&Feature]) -> Result<Vec<Concern>, ImageError> {
        Recipe {
            features: features.iter().copied().cloned().collect(),
            ..Recipe::default()
        }
        .concerns()
    }

    #[test]
    fn order_matters_only_between_features_that_are_both_there() {
        let a = Feature::sample(json!({"id": "a", "legacyIds": ["old"]}), &[]);
        let after = Feature::sample(json!({"id": "b", "installsAfter": ["ghcr.io/x/old"]}), &[]);
        let needs = Feature::sample(json!({"id": "c", "dependsOn": {"./a": {}}}), &[]);
        assert_eq!(concerns(&[&after]).unwrap(), []);
        assert_eq!(concerns(&[&a, &after, &needs]).unwrap(), []);
        assert!(matches!(
            concerns(&[&after, &a]).unwrap()[..],
            [Concern::Order { .. }]
        ));
        assert!(matches!(
            concerns(&[&a, &a]).unwrap()[..],
            [Concern::Repeated { .. }]
        ));
        assert!(matches!(
            concerns(&[&needs, &a]),
            Err(ImageError::MissingDependency { .. })
        ));
    }

    #[test]
    fn options_are_held_against_their_declarations() {
        let metadata = json!({"id": "a", "options": {
            "on": {"type": "boolean", "default": true},
            "size": {"type": "string", "enum": ["s", "l"]},
        }});
        let kinds = |options| {
            let found = concerns(&[&Feature::sample(metadata.clone(), options)]).unwrap();
            found
                .iter()
                .map(|concern| json!(concern)["kind"].clone())
                .collect::<Vec<_>>()
        };
        assert!(kinds(&[("on", "false"), ("size", "l")]).is_empty());
        assert_eq!(
            kinds(&[("on", "yes"), ("size", "m")]),
            ["unlisted_value", "unlisted_value"]
        );
        assert_eq!(
            kinds(&[("colour", "red")]),
            ["undeclared_option", "unset_option"]
        );
    }
}
