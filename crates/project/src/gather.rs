//! Reads all that the project's image is made of.

use std::path::{Path, PathBuf};

use cofferdam_devcontainer::config::{Base as Written, Document, Lockfile};
use cofferdam_diagnostic::Failure;
use cofferdam_image::{Budget, DEFAULT_BASE};
use cofferdam_registry::{Freshness, Store};

use crate::context::{Dockerfile, Read};
use crate::graph::{Graph, Sources};
use crate::inputs::Inputs;
use crate::trust::Judge;
use crate::{Choices, Locking, Project, ProjectError, location, stored};

#[derive(Debug)]
pub(crate) struct Gathered {
    pub(crate) dockerfile: Option<(Dockerfile, Read)>,
    /// The name of the image that it all starts from.
    pub(crate) base_name: String,
    pub(crate) graph: Graph,
    pub(crate) inputs: Inputs,
}

impl Project {
    /// Touches no network.
    pub(crate) fn gather(&self, choices: &Choices, judge: &mut Judge<'_>) -> Result<Gathered, Failure> {
        let known = &self.record.approval.known;
        let dockerfile = match (&self.config.base, &choices.base) {
            (Written::Dockerfile(build), None) => Dockerfile::judge(self, build, judge)?,
            _ => None,
        };
        let graph = self.graph(&Store::new(&self.folders.cache, Freshness::Offline), &self.lockfile()?)?;
        let hidden = self.hidden(choices, dockerfile.is_some() || graph.local_folders().next().is_some())?;
        let read = dockerfile.as_ref().map(|file| file.read(self, &hidden, known)).transpose()?;
        let base_name = choices.base_name().unwrap_or_else(|| match (&dockerfile, &self.config.base) {
            (Some(dockerfile), _) => dockerfile.needs.base.clone(),
            (None, Written::Image(name)) => self.variables.expand(name),
            (None, _) => DEFAULT_BASE.to_owned(),
        });
        let mut inputs = Inputs::default();
        read.iter().flat_map(|read| [&read.recipe, &read.copied]).for_each(|more| inputs.extend(more));
        let mut add_own = || {
            inputs.add(&self.location.file, known)?;
            inputs.add(&self.config.lockfile_path(), known)?;
            let is_barred = |path: &Path| self.location.bars(path, &hidden);
            graph.local_folders().try_for_each(|folder| inputs.add_tree(folder, known, &is_barred))
        };
        add_own().map_err(ProjectError::from)?;
        if !inputs.has_text(&self.location.file, self.config.document.text()) {
            return Err(ProjectError::Moving(self.location.file.clone()).into());
        }
        Ok(Gathered { dockerfile: dockerfile.zip(read), base_name, graph, inputs })
    }

    /// Finding them takes a walk of the whole worktree, which is saved unless they are `needed`.
    pub(crate) fn hidden(&self, choices: &Choices, needed: bool) -> Result<Vec<PathBuf>, Failure> {
        Ok(cofferdam_git::hidden_paths(&self.location.root, if needed { &choices.hide } else { &[] })?)
    }

    fn graph(&self, store: &Store, lockfile: &Lockfile) -> Result<Graph, Failure> {
        Sources { location: &self.location, store, lockfile }.resolve(&self.config)
    }

    fn lockfile(&self) -> Result<Lockfile, Failure> {
        let path = self.config.lockfile_path();
        match location::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Lockfile::default()),
            Ok(bytes) if bytes.trim_ascii().is_empty() => Ok(Lockfile::default()),
            bytes => Ok(Lockfile::parse(&Document::parse(path, &bytes.map_err(ProjectError::from)?)?)?),
        }
    }

    /// Downloads the Features that are missing, and checks or writes the lockfile.
    pub(crate) fn complete(
        &self,
        gathered: &mut Gathered,
        choices: &Choices,
        budget: Budget,
    ) -> Result<(), Failure> {
        let (path, locked) = (self.config.lockfile_path(), self.lockfile()?);
        let refresh = choices.freshness == Freshness::Refresh;
        if let (Some(id), Freshness::Offline) = (gathered.graph.missing.first(), choices.freshness) {
            return Err(ProjectError::NotDownloaded(id.clone()).into());
        }
        if refresh || !gathered.graph.missing.is_empty() {
            let pins =
                if refresh && choices.locking == Locking::Write { &Lockfile::default() } else { &locked };
            let store = Store::new(&self.folders.cache, choices.freshness).until(budget.deadline());
            gathered.graph =
                self.graph(&store, pins).map_err(|why| budget.explain("the download of Features", why))?;
        }
        let used = gathered.graph.lockfile();
        match choices.locking {
            Locking::Frozen if !path.exists() => {
                Err(ProjectError::Frozen { path, why: "it does not exist".into() })?
            }
            Locking::Frozen if used != locked => {
                let ids = used.features.keys().chain(locked.features.keys());
                let id = ids.into_iter().find(|id| used.features.get(*id) != locked.features.get(*id));
                Err(ProjectError::Frozen {
                    path,
                    why: format!("it differs for {}", id.map_or("", String::as_str)),
                })?
            }
            Locking::Write if used != locked || !path.exists() => {
                let written = stored::replace(&path, used.render().as_bytes(), 0o666);
                Ok(written
                    .and_then(|()| gathered.inputs.add(&path, &Inputs::default()))
                    .map_err(ProjectError::from)?)
            }
            _ => Ok(()),
        }
    }
}
