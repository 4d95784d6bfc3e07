//! Turns a test's configuration into a recipe: finds its Features and their dependencies, and
//! orders them.

use std::path::{Path, PathBuf};

use cofferdam_devcontainer::config::{Base as WrittenBase, FeatureRef, Variables, Wanted};
use cofferdam_devcontainer::feature::{
    Graph, GraphError, Located, Metadata, Options, Source, short_id,
};
use cofferdam_diagnostic::Failure;
use cofferdam_image::{Base, DockerfileBase, Feature, Recipe};
use cofferdam_registry::Store;
use serde_json::{Value, json};

use super::Case;
use crate::{AuthoringError, Collection};

pub(super) fn of_case(
    case: &Case,
    collection: &Collection,
    store: &Store,
) -> Result<Recipe, Failure> {
    let finder = Finder {
        case,
        collection,
        store,
    };
    let (mut first, mut again) = (Vec::<Wanted>::new(), Vec::new());
    for (id, options) in &case.features {
        let wanted = finder.wanted(id, options)?;
        if first.iter().any(|earlier| earlier.id == wanted.id) {
            again.push(wanted);
        } else {
            first.push(wanted);
        }
    }
    let mut graph = finder.resolve(&first)?;
    while let Some(sibling) = finder.absent_sibling(&graph) {
        first.push(finder.wanted(sibling, &json!({}))?);
        graph = finder.resolve(&first)?;
    }
    // The second install of a duplicate test goes last. Its dependencies are there by then.
    for wanted in again {
        graph
            .features
            .extend(finder.resolve(&[wanted])?.features.pop());
    }
    let config = &case.config;
    let variables = Variables::new(config.document.path(), config.folder(), "");
    let features = graph
        .features
        .iter()
        .map(|found| Feature::configured(found, &found.folder, &variables));
    Ok(Recipe {
        base: base(case)?,
        features: features.collect::<Result<_, _>>()?,
        container_user: config.metadata.container_user.clone(),
        remote_user: config.metadata.remote_user.clone(),
        ..Recipe::default()
    })
}

struct Finder<'a> {
    case: &'a Case,
    collection: &'a Collection,
    store: &'a Store,
}

impl Finder<'_> {
    /// A bare name is a Feature of the collection.
    fn wanted(&self, id: &str, options: &Value) -> Result<Wanted, AuthoringError> {
        let invalid = |why: String| AuthoringError::Scenario(format!("{}: {why}", self.case.name));
        let (id, reference) = if id.contains('/') {
            (
                id.to_owned(),
                id.parse::<FeatureRef>()
                    .map_err(|why| invalid(why.to_string()))?,
            )
        } else {
            (format!("./{id}"), FeatureRef::Local(id.to_owned()))
        };
        let wanted = Wanted {
            id,
            reference,
            options: options.clone(),
        };
        wanted.values(true).map_err(invalid)?;
        Ok(wanted)
    }

    fn resolve(&self, wanted: &[Wanted]) -> Result<Graph, Failure> {
        Graph::resolve(wanted, &self.case.config.install_order, self).map_err(|failure| {
            match failure
                .cause
                .as_ref()
                .filter(|cause| cause.is::<GraphError>())
            {
                Some(cause) => AuthoringError::Scenario(cause.to_string()).into(),
                None => failure,
            }
        })
    }

    /// A Feature of the collection that one of the graph installs after, if the case takes those
    /// in.
    fn absent_sibling(&self, graph: &Graph) -> Option<&String> {
        let named = graph
            .features
            .iter()
            .flat_map(|found| &found.metadata.installs_after);
        let is_named = |id: &str| named.clone().any(|reference| short_id(reference) == id);
        let is_there = |id: &str| graph.local_folders().any(|folder| folder.ends_with(id));
        self.collection
            .ids
            .iter()
            .find(|id| self.case.with_siblings && is_named(id) && !is_there(id))
    }
}

impl Source for Finder<'_> {
    /// `./NAME` is a Feature of the collection too, unless the scenario's folder has one.
    fn folder(&self, written: &str) -> PathBuf {
        let own = Some(self.case.config.folder().join(written));
        let own = own.filter(|own| written.contains('/') && own.is_dir());
        own.unwrap_or_else(|| self.collection.source(short_id(written)))
    }

    fn find(&self, wanted: &Wanted) -> Result<Option<Located>, Failure> {
        Ok(Some(match &wanted.reference {
            FeatureRef::Local(folder) => Located {
                folder: folder.into(),
                digest: None,
            },
            published => {
                let fetched = self.store.fetch(published, None)?;
                Located {
                    folder: fetched.folder,
                    digest: Some(fetched.digest),
                }
            }
        }))
    }

    fn metadata(&self, folder: &Path) -> Result<Metadata, Failure> {
        Ok(Feature::from_folder(folder, Options::new())?.metadata)
    }

    fn has_stand_ins(&self) -> bool {
        true
    }
}

fn base(case: &Case) -> Result<Base, AuthoringError> {
    match &case.config.base {
        WrittenBase::Image(image) => Ok(Base::Image(image.clone())),
        WrittenBase::Dockerfile(build) => {
            let file = case.config.folder().join(&build.dockerfile);
            let context = match &build.context {
                Some(context) => case.config.folder().join(context),
                None => file.with_file_name(""),
            };
            let args = build.args.clone().into_iter().collect();
            let target = build.target.clone();
            Ok(Base::Dockerfile(DockerfileBase {
                file,
                context,
                target,
                args,
                ..DockerfileBase::default()
            }))
        }
        WrittenBase::Unspecified => Err(AuthoringError::Scenario(format!(
            "{}: Docker Compose is not supported",
            case.name
        ))),
    }
}
