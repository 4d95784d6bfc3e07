//! Finds every Feature that a list of them needs, and puts them in order.

use std::path::{Path, PathBuf};

use cofferdam_diagnostic::{Diagnose, Failure};

use super::{Metadata, Options};
use crate::config::{
    Allowance, Cycle, FeatureRef, Locked, Lockfile, Node, OverAllowance, Variables, Wanted,
    install_order,
};

/// With their dependencies. An image has room for little more than 120 layers.
const MAX_FEATURES: usize = 100;

/// Where Features come from. It does all the reading.
pub trait Source {
    /// Gives each folder one spelling.
    fn folder(&self, written: &str) -> PathBuf;

    /// `None` for a published one that is not at hand. A local reference is spelt by
    /// [`Self::folder`].
    fn find(&self, wanted: &Wanted) -> Result<Option<Located>, Failure>;

    fn metadata(&self, folder: &Path) -> Result<Metadata, Failure>;

    /// Whether a folder stands in for a published Feature of its id, as before a collection is
    /// published.
    fn has_stand_ins(&self) -> bool {
        false
    }
}

#[derive(Debug, Clone)]
pub struct Located {
    pub folder: PathBuf,
    /// `None` for a local one.
    pub digest: Option<String>,
}

#[derive(Debug, Default)]
pub struct Graph {
    /// In install order.
    pub features: Vec<Resolved>,
    /// The ids that the source did not have.
    pub missing: Vec<String>,
    allowance: Allowance,
}

#[derive(Debug)]
pub struct Resolved {
    pub wanted: Wanted,
    pub folder: PathBuf,
    pub digest: Option<String>,
    pub metadata: Metadata,
}

#[derive(Debug, thiserror::Error)]
pub enum GraphError {
    #[error(transparent)]
    Cycle(#[from] Cycle),
    #[error("more than {MAX_FEATURES} Features are needed")]
    TooMany,
    #[error("the metadata of the Feature {0:.200} is too large: {1}")]
    TooLarge(String, OverAllowance),
    #[error("the published Feature {feature} depends on the folder {folder}")]
    LocalDependency { feature: String, folder: String },
    #[error("{0}")]
    Option(String),
}

impl Graph {
    /// `preferred` is `overrideFeatureInstallOrder`.
    pub fn resolve(
        wanted: &[Wanted],
        preferred: &[FeatureRef],
        source: &dyn Source,
    ) -> Result<Self, Failure> {
        let mut graph = Self::default();
        for wanted in wanted {
            graph.add(wanted, source)?;
        }
        let mut edges: Vec<Vec<usize>> = Vec::new();
        while let Some(feature) = graph.features.get(edges.len()) {
            let mut needed = Vec::new();
            for need in feature.needs()? {
                needed.extend(graph.add(&need, source)?);
            }
            edges.push(needed);
        }
        if source.has_stand_ins() {
            for (feature, earlier) in graph.features.iter().zip(&mut edges) {
                earlier.extend(graph.stand_ins(&feature.metadata));
            }
        }
        let order = graph.order(&edges, preferred, source)?;
        let mut unplaced: Vec<_> = graph.features.into_iter().map(Some).collect();
        graph.features = order
            .into_iter()
            .filter_map(|index| unplaced[index].take())
            .collect();
        Ok(graph)
    }

    /// Its index. The same content with the same options is installed once.
    fn add(&mut self, wanted: &Wanted, source: &dyn Source) -> Result<Option<usize>, Failure> {
        let wanted = Wanted {
            reference: spell(&wanted.reference, source),
            ..wanted.clone()
        };
        let Some(Located { folder, digest }) = source.find(&wanted)? else {
            if !self.missing.contains(&wanted.id) {
                self.check_room()?;
                self.missing.push(wanted.id);
            }
            return Ok(None);
        };
        let is_same = |other: &Resolved| {
            let same_content =
                other.folder == folder || (digest.is_some() && other.digest == digest);
            same_content && other.wanted.options == wanted.options
        };
        if let Some(index) = self.features.iter().position(is_same) {
            return Ok(Some(index));
        }
        self.check_room()?;
        let metadata = source.metadata(&folder)?;
        let taken = self.allowance.take(metadata.document.value());
        taken.map_err(|why| GraphError::TooLarge(wanted.id.clone(), why))?;
        self.features.push(Resolved {
            wanted,
            folder,
            digest,
            metadata,
        });
        Ok(Some(self.features.len() - 1))
    }

    fn check_room(&self) -> Result<(), GraphError> {
        match self.features.len() + self.missing.len() {
            MAX_FEATURES.. => Err(GraphError::TooMany),
            _ => Ok(()),
        }
    }

    fn stand_ins(&self, of: &Metadata) -> impl Iterator<Item = usize> {
        (0..self.features.len()).filter(move |&index| {
            let Resolved {
                wanted, metadata, ..
            } = &self.features[index];
            let mut named = of.installs_after.iter().chain(of.depends_on.keys());
            metadata.id != of.id && named.any(|name| stands_for(metadata, &wanted.id, name))
        })
    }

    fn order(
        &self,
        edges: &[Vec<usize>],
        preferred: &[FeatureRef],
        source: &dyn Source,
    ) -> Result<Vec<usize>, GraphError> {
        let names = |Resolved { metadata, .. }: &Resolved| {
            // A name that cannot be parsed names no Feature that is present.
            let follows = metadata
                .installs_after
                .iter()
                .filter_map(|id| id.parse().ok());
            let follows: Vec<_> = follows.map(|named| spell(&named, source)).collect();
            (
                [&metadata.legacy_ids[..], std::slice::from_ref(&metadata.id)].concat(),
                follows,
            )
        };
        let names: Vec<_> = self.features.iter().map(names).collect();
        let nodes = self.features.iter().zip(edges).zip(&names).map(
            |((feature, depends_on), (aliases, installs_after))| Node {
                wanted: &feature.wanted,
                aliases,
                depends_on,
                installs_after,
            },
        );
        let preferred: Vec<_> = preferred.iter().map(|named| spell(named, source)).collect();
        Ok(install_order(&nodes.collect::<Vec<_>>(), &preferred)?)
    }

    pub fn local_folders(&self) -> impl Iterator<Item = &Path> {
        self.features
            .iter()
            .filter(|it| it.digest.is_none())
            .map(|it| it.folder.as_path())
    }

    pub fn lockfile(&self) -> Lockfile {
        let locked = |Resolved {
                          wanted,
                          digest,
                          metadata,
                          ..
                      }: &Resolved| {
            let integrity = digest.clone()?;
            let resolved = match &wanted.reference {
                FeatureRef::Oci(oci) => format!("{}@{integrity}", oci.resource()),
                other => other.to_string(),
            };
            let version = metadata.version.clone().unwrap_or_default();
            let depends_on = metadata.depends_on.keys().cloned().collect();
            Some((
                wanted.id.clone(),
                Locked {
                    version,
                    resolved,
                    integrity,
                    depends_on,
                },
            ))
        };
        Lockfile {
            features: self.features.iter().filter_map(locked).collect(),
        }
    }
}

impl Resolved {
    /// With the configuration's variables put in. `$NAME` is left for the install script's shell.
    pub fn options(&self, variables: &Variables) -> Result<Options, GraphError> {
        let values = self
            .wanted
            .values(self.metadata.options.contains_key("version"));
        let values = values.map_err(GraphError::Option)?.into_iter();
        Ok(values
            .map(|(name, value)| (name, variables.expand(&value)))
            .collect())
    }

    fn needs(&self) -> Result<Vec<Wanted>, Failure> {
        let Metadata {
            document,
            depends_on,
            ..
        } = &self.metadata;
        let needs = Wanted::list(document, "dependsOn", depends_on.clone())?;
        match needs
            .iter()
            .find(|need| matches!(need.reference, FeatureRef::Local(_)))
        {
            Some(local) if self.digest.is_some() => {
                let (feature, folder) = (self.wanted.id.clone(), local.id.clone());
                Err(GraphError::LocalDependency { feature, folder }.into())
            }
            _ => Ok(needs),
        }
    }
}

fn spell(reference: &FeatureRef, source: &dyn Source) -> FeatureRef {
    match reference {
        FeatureRef::Local(path) => FeatureRef::Local(source.folder(path).display().to_string()),
        published => published.clone(),
    }
}

/// Whether a Feature that is at hand, under the name `known_as`, can stand for `reference`.
///
/// Only the last parts count, since a folder has no registry or namespace.
pub fn stands_for(metadata: &Metadata, known_as: &str, reference: &str) -> bool {
    let ids = metadata
        .legacy_ids
        .iter()
        .chain([&metadata.id])
        .map(String::as_str);
    ids.chain([short_id(known_as)])
        .any(|id| id.eq_ignore_ascii_case(short_id(reference)))
}

/// The last part of a reference, without a tag or digest: `node` in
/// `ghcr.io/devcontainers/features/node:1`.
pub fn short_id(reference: &str) -> &str {
    let path = reference
        .strip_prefix("builtin:")
        .unwrap_or(reference)
        .trim_end_matches('/');
    let last = path.rsplit('/').next().unwrap_or(path);
    last.split([':', '@']).next().unwrap_or(last)
}

impl Diagnose for GraphError {
    fn code(&self) -> &'static str {
        match self {
            Self::Cycle(_) => "feature_cycle",
            _ => "feature_dependencies",
        }
    }

    fn hint(&self) -> String {
        "correct `dependsOn` or `installsAfter` in those Features".into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_ends_in_an_id() {
        for reference in [
            "go",
            "./go/",
            "builtin:go",
            "localhost:5000/x/go:1",
            "ghcr.io/x/go@sha256:00",
        ] {
            assert_eq!(short_id(reference), "go");
        }
    }
}
