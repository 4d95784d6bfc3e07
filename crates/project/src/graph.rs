//! Finds every Feature that a configuration needs, and puts them in order.

use std::path::{Path, PathBuf};

use cofferdam_devcontainer::config::{
    Config, Document, FeatureRef, Locked, Lockfile, Node, Wanted, install_order,
};
use cofferdam_diagnostic::Failure;
use cofferdam_registry::Store;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::ProjectError;
use crate::location::{self, Location};

/// With their dependencies. An image has room for little more than 120 layers.
const MAX_FEATURES: usize = 100;

#[derive(Debug, Default)]
pub(crate) struct Graph {
    /// In install order.
    pub(crate) features: Vec<Found>,
    /// The ids that an offline store did not have.
    pub(crate) missing: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Found {
    pub(crate) wanted: Wanted,
    pub(crate) folder: PathBuf,
    /// `None` for a local one.
    pub(crate) digest: Option<String>,
    pub(crate) document: Document,
    pub(crate) about: About,
    needs: Vec<Wanted>,
    follows: Vec<FeatureRef>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct About {
    id: String,
    pub(crate) version: String,
    pub(crate) options: Map<String, Value>,
    pub(crate) deprecated: bool,
    legacy_ids: Vec<String>,
    depends_on: Map<String, Value>,
    installs_after: Vec<String>,
}

pub(crate) struct Sources<'a> {
    pub(crate) location: &'a Location,
    pub(crate) store: &'a Store,
    pub(crate) lockfile: &'a Lockfile,
}

impl Sources<'_> {
    pub(crate) fn resolve(&self, config: &Config) -> Result<Graph, Failure> {
        let mut graph = Graph::default();
        for wanted in &config.features {
            if let FeatureRef::Local(folder) = self.spell(&wanted.reference)
                && !Path::new(&folder).is_dir()
            {
                let why = format!("the Feature's folder {folder} does not exist");
                let located = config.document.error(&["features", &wanted.id], why);
                return Err(ProjectError::from(std::io::Error::other(located)).into());
            }
            self.add(&mut graph, wanted)?;
        }
        let mut edges: Vec<Vec<usize>> = Vec::new();
        while let Some(found) = graph.features.get(edges.len()) {
            let needs = found.needs.clone();
            let added = needs.iter().filter_map(|need| self.add(&mut graph, need).transpose());
            edges.push(added.collect::<Result<_, _>>()?);
        }
        let aliases =
            |found: &Found| [&found.about.legacy_ids[..], std::slice::from_ref(&found.about.id)].concat();
        let aliases: Vec<_> = graph.features.iter().map(aliases).collect();
        let nodes = graph.features.iter().zip(&edges).zip(&aliases).map(|((found, depends_on), aliases)| {
            Node { wanted: &found.wanted, aliases, depends_on, installs_after: &found.follows }
        });
        let preferred: Vec<_> = config.install_order.iter().map(|named| self.spell(named)).collect();
        let order = install_order(&nodes.collect::<Vec<_>>(), &preferred).map_err(ProjectError::from)?;
        let mut unplaced: Vec<_> = graph.features.into_iter().map(Some).collect();
        graph.features = order.into_iter().filter_map(|index| unplaced[index].take()).collect();
        Ok(graph)
    }

    /// Its index. The same content with the same options is installed once.
    fn add(&self, graph: &mut Graph, wanted: &Wanted) -> Result<Option<usize>, Failure> {
        let reference = self.spell(&wanted.reference);
        let (folder, digest) = match &reference {
            FeatureRef::Local(path) => (self.location.own(Path::new(path))?, None),
            remote => {
                let pin = self.lockfile.features.get(&wanted.id).map(|locked| locked.integrity.as_str());
                match self.store.fetch(remote, pin) {
                    Err(error) if error.is_not_cached() => {
                        graph
                            .missing
                            .extend((!graph.missing.contains(&wanted.id)).then(|| wanted.id.clone()));
                        return Ok(None);
                    }
                    fetched => fetched.map(|fetched| (fetched.folder, Some(fetched.digest)))?,
                }
            }
        };
        let is_same = |found: &Found| {
            let same_content = found.folder == folder || (digest.is_some() && found.digest == digest);
            same_content && found.wanted.options == wanted.options
        };
        if let Some(index) = graph.features.iter().position(is_same) {
            return Ok(Some(index));
        }
        if graph.features.len() == MAX_FEATURES {
            return Err(
                ProjectError::Features(format!("more than {MAX_FEATURES} Features are needed")).into()
            );
        }
        graph.features.push(self.read(Wanted { reference, ..wanted.clone() }, folder, digest)?);
        Ok(Some(graph.features.len() - 1))
    }

    fn read(&self, wanted: Wanted, folder: PathBuf, digest: Option<String>) -> Result<Found, Failure> {
        let path = folder.join("devcontainer-feature.json");
        let document = Document::parse(path.clone(), &location::read(&path).map_err(ProjectError::from)?)?;
        let about: About = document.read()?;
        let needs = Wanted::list(&document, "dependsOn", about.depends_on.clone())?;
        let local = needs.iter().find(|need| matches!(need.reference, FeatureRef::Local(_)));
        if let Some(local) = local.filter(|_| digest.is_some()) {
            let why = format!("the published Feature {} depends on the folder {}", wanted.id, local.id);
            return Err(ProjectError::Features(why).into());
        }
        // A name that cannot be parsed names no Feature that is present.
        let follows =
            about.installs_after.iter().filter_map(|id| Some(self.spell(&id.parse().ok()?))).collect();
        Ok(Found { wanted, folder, digest, document, about, needs, follows })
    }

    /// One spelling for each folder.
    fn spell(&self, reference: &FeatureRef) -> FeatureRef {
        let FeatureRef::Local(path) = reference else { return reference.clone() };
        FeatureRef::Local(
            location::normalise(&self.location.config_folder().join(path)).display().to_string(),
        )
    }
}

impl Graph {
    pub(crate) fn local_folders(&self) -> impl Iterator<Item = &Path> {
        self.features.iter().filter(|found| found.digest.is_none()).map(|found| found.folder.as_path())
    }

    pub(crate) fn lockfile(&self) -> Lockfile {
        let locked = |found: &Found| {
            let integrity = found.digest.clone()?;
            let resolved = match &found.wanted.reference {
                FeatureRef::Oci(oci) => format!("{}@{integrity}", oci.resource()),
                other => other.to_string(),
            };
            let depends_on = found.about.depends_on.keys().cloned().collect();
            Some((
                found.wanted.id.clone(),
                Locked { version: found.about.version.clone(), resolved, integrity, depends_on },
            ))
        };
        Lockfile { features: self.features.iter().filter_map(locked).collect() }
    }
}
