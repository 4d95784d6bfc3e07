//! Reads all that the project's image is made of.

use std::io;
use std::path::Path;

use cofferdam_devcontainer::config::{Base as Written, Document, Lockfile};
use cofferdam_devcontainer::feature::Graph;
use cofferdam_diagnostic::{Failure, log};
use cofferdam_image::{Budget, DEFAULT_BASE};
use cofferdam_registry::{Freshness, Store};
use cofferdam_store::files;
use cofferdam_trust::{Inputs, Judge, Privilege};
use serde_json::Value;

use super::features::Finder;
use crate::ProjectError;
use crate::config::{self, Choices, Configuration, Locking};
use crate::dockerfile::{Dockerfile, Selection};

#[derive(Debug)]
pub(crate) struct Sources {
    pub(crate) dockerfile: Option<(Dockerfile, Selection)>,
    /// The name of the image that it all starts from.
    pub(crate) base_name: String,
    pub(crate) graph: Graph,
    pub(crate) inputs: Inputs,
}

/// One grant covers all that a repository builds.
pub(crate) fn ask_to_build(judge: &mut Judge<'_>, origin: &str) -> bool {
    judge.ask(Privilege::Build, "its Dockerfile and Features", origin)
}

impl Sources {
    /// Whether its steps may run. An image with none of the project's own needs no grant.
    pub(crate) fn may_build(&self, judge: &mut Judge<'_>, origin: &str) -> bool {
        (self.dockerfile.is_none()
            && self.graph.features.is_empty()
            && self.graph.missing.is_empty())
            || ask_to_build(judge, origin)
    }

    /// The entries of the image's label, as far as they are known. `base` holds the base's.
    pub(crate) fn labels(&self, base: &[Value]) -> Vec<Value> {
        let features = self
            .graph
            .features
            .iter()
            .map(|found| found.metadata.label_entry(&found.wanted.id));
        base.iter().cloned().chain(features).collect()
    }
}

pub(crate) struct Gatherer<'a> {
    pub(crate) configuration: &'a Configuration,
    pub(crate) choices: &'a Choices,
    pub(crate) cache: &'a Path,
    /// Saves reading files again.
    pub(crate) known: &'a Inputs,
}

impl Gatherer<'_> {
    /// Touches no network, and writes nothing.
    pub(crate) fn gather(&self, judge: &mut Judge<'_>) -> Result<Sources, Failure> {
        let _step = log::step("read the project's build inputs");
        let Configuration {
            location,
            config,
            variables,
            bytes,
        } = self.configuration;
        let dockerfile = match self.configuration.build(self.choices) {
            Some(build) => Dockerfile::judge(self.configuration, build, judge)?,
            None => None,
        };
        let graph = self.graph(
            &Store::new(self.cache, Freshness::Offline),
            &self.lockfile()?,
        )?;
        let mut base_name =
            self.choices
                .base_name()
                .unwrap_or_else(|| match (&dockerfile, &config.base) {
                    (Some(dockerfile), _) => dockerfile.needs.base.clone(),
                    (None, Written::Image(name)) => variables.expand(name),
                    (None, _) => DEFAULT_BASE.to_owned(),
                });
        let mut archive = None;
        if self.choices.base.is_none() {
            let (folder, hide) = (location.config_folder(), &self.choices.hide);
            archive = config::transport::confine(&mut base_name, folder, location, hide)?;
        }
        // Finding them takes a walk of the whole worktree.
        let mut hidden = Vec::new();
        if dockerfile.is_some() || graph.local_folders().next().is_some() {
            hidden = cofferdam_git::hidden_paths(&location.root, &self.choices.hide)?;
        }
        let inputs = self.own_inputs(&graph, &|path| location.bars(path, &hidden));
        let mut inputs = inputs.map_err(ProjectError::from)?;
        inputs.extend(&Inputs::of(archive, self.known).map_err(ProjectError::from)?);
        inputs.require_bytes(&location.file, bytes.as_deref().unwrap_or_default())?;
        let mut sources = Sources {
            dockerfile: None,
            base_name,
            graph,
            inputs,
        };
        if let Some(dockerfile) = dockerfile {
            let selection = Selection::of(&dockerfile, location, &hidden, self.known)?;
            sources.inputs.extend(&selection.recipe);
            sources.inputs.extend(&selection.copied);
            sources.dockerfile = Some((dockerfile, selection));
        }
        Ok(sources)
    }

    /// Downloads the Features that are missing, or with a refresh all of them.
    pub(crate) fn download(&self, sources: &mut Sources, budget: Budget) -> Result<(), Failure> {
        let Choices {
            freshness, locking, ..
        } = *self.choices;
        let pins = match (freshness, sources.graph.missing.first()) {
            (Freshness::Offline, Some(id)) => {
                return Err(ProjectError::NotDownloaded(id.clone()).into());
            }
            (Freshness::Refresh, _) if locking == Locking::Write => Lockfile::default(),
            (Freshness::Refresh, _) | (_, Some(_)) => self.lockfile()?,
            (_, None) => return Ok(()),
        };
        let _step = log::step("download the project's Features");
        let graph = self.graph(
            &Store::new(self.cache, freshness).until(budget.deadline()),
            &pins,
        );
        sources.graph = graph.map_err(|why| budget.explain("the download of Features", why))?;
        Ok(())
    }

    /// Checks or writes the lockfile, if the user asks for that.
    pub(crate) fn lock(&self, sources: &mut Sources) -> Result<(), Failure> {
        let path = self.configuration.config.lockfile_path();
        let (used, locked) = (sources.graph.lockfile(), self.lockfile()?);
        let why = match self.choices.locking {
            Locking::Frozen if !path.exists() => "it does not exist".to_owned(),
            Locking::Frozen if used != locked => {
                let mut ids = used.features.keys().chain(locked.features.keys());
                let id = ids.find(|id| used.features.get(*id) != locked.features.get(*id));
                format!("it differs for {}", id.map_or("", String::as_str))
            }
            Locking::Write if used != locked || !path.exists() => {
                let text = used.render();
                files::replace(&path, text.as_bytes(), 0o666).map_err(ProjectError::from)?;
                sources
                    .inputs
                    .add(&path, &Inputs::default())
                    .map_err(ProjectError::from)?;
                return Ok(sources.inputs.require_bytes(&path, text.as_bytes())?);
            }
            _ => return Ok(()),
        };
        Err(ProjectError::Frozen { path, why }.into())
    }

    fn own_inputs(&self, graph: &Graph, is_barred: &dyn Fn(&Path) -> bool) -> io::Result<Inputs> {
        let Configuration {
            location, config, ..
        } = self.configuration;
        let mut inputs = Inputs::of([&location.file, &config.lockfile_path()], self.known)?;
        for folder in graph.local_folders() {
            inputs.add_tree(folder, self.known, is_barred)?;
        }
        Ok(inputs)
    }

    fn graph(&self, store: &Store, pins: &Lockfile) -> Result<Graph, Failure> {
        Finder {
            configuration: self.configuration,
            store,
            pins,
        }
        .resolve()
    }

    fn lockfile(&self) -> Result<Lockfile, Failure> {
        let path = self.configuration.config.lockfile_path();
        let bytes = files::optional(config::read(&path))
            .map_err(ProjectError::from)?
            .unwrap_or_default();
        if bytes.trim_ascii().is_empty() {
            return Ok(Lockfile::default());
        }
        Ok(Lockfile::parse(&Document::parse(path, &bytes)?)?)
    }
}
