//! Turns a test's configuration into a recipe: finds its Features and their dependencies, and orders them.

use cofferdam_devcontainer::config::{Base as WrittenBase, FeatureRef, Node, Wanted, install_order};
use cofferdam_devcontainer::feature::{Options, short_id};
use cofferdam_image::{Base, DockerfileBase, Feature, Recipe};
use cofferdam_registry::Store;
use serde_json::{Value, json};

use super::Case;
use crate::{AuthoringError, Collection};

/// An image has room for little more than 120 layers.
const FEATURE_LIMIT: usize = 100;

pub(super) fn of_case(case: &Case, collection: &Collection, store: &Store) -> Result<Recipe, AuthoringError> {
    let finder = Finder { case, collection, store };
    let mut found: Vec<Found> = Vec::new();
    for (id, options) in &case.features {
        let (mut wanted, feature) = finder.find(id, options)?;
        // References decide the order, and the second install of a duplicate test goes last.
        if found.iter().any(|(earlier, _)| earlier.id == *id) {
            wanted.reference = FeatureRef::Local(format!("./{id}-again"));
        }
        found.push((wanted, feature));
    }
    let mut visited = 0;
    while let Some((_, feature)) = found.get(visited) {
        for (id, options) in finder.needs(feature) {
            let next = finder.find(&id, &options)?;
            let serves = |it: &Wanted| {
                it.reference == next.0.reference && (it.options == options || options == json!({}))
            };
            if !found.iter().any(|(wanted, _)| serves(wanted)) {
                found.push(next);
            }
        }
        if found.len() > FEATURE_LIMIT {
            return Err(AuthoringError::Scenario(format!("more than {FEATURE_LIMIT} Features are needed")));
        }
        visited += 1;
    }
    let metadata = &case.config.metadata;
    Ok(Recipe {
        base: base(case)?,
        features: in_order(&found, case)?,
        container_user: metadata.container_user.clone(),
        remote_user: metadata.remote_user.clone(),
        ..Recipe::default()
    })
}

type Found = (Wanted, Feature);

struct Finder<'a> {
    case: &'a Case,
    collection: &'a Collection,
    store: &'a Store,
}

impl Finder<'_> {
    /// A bare name is a Feature of the collection. So is `./NAME`, unless the scenario's folder has one.
    fn find(&self, id: &str, options: &Value) -> Result<Found, AuthoringError> {
        let invalid = |why: String| AuthoringError::Scenario(format!("{}: {why}", self.case.name));
        let written = if id.contains('/') { id.to_owned() } else { format!("./{id}") };
        let reference = written.parse::<FeatureRef>().map_err(|error| invalid(error.to_string()))?;
        let folder = match &reference {
            FeatureRef::Local(path) => {
                let own =
                    Some(self.case.config.folder().join(path)).filter(|own| id == written && own.is_dir());
                own.unwrap_or_else(|| self.collection.source(short_id(path)))
            }
            remote => self.store.fetch(remote, None)?.folder,
        };
        let wanted = Wanted { id: id.to_owned(), reference, options: options.clone() };
        let mut feature = Feature::from_folder(&folder, Options::new())?;
        feature
            .options
            .extend(wanted.values(feature.metadata.options.contains_key("version")).map_err(invalid)?);
        feature.label_id = written;
        Ok((wanted, feature))
    }

    fn needs(&self, feature: &Feature) -> Vec<(String, Value)> {
        let after = feature.metadata.installs_after.iter().map(|reference| short_id(reference).to_owned());
        let siblings = after.filter(|id| self.case.with_siblings && self.collection.ids.contains(id));
        feature.metadata.depends_on.clone().into_iter().chain(siblings.map(|id| (id, json!({})))).collect()
    }
}

fn in_order(found: &[Found], case: &Case) -> Result<Vec<Feature>, AuthoringError> {
    let earlier = |(_, feature): &Found| -> Vec<usize> {
        let named = feature.metadata.installs_after.iter().chain(feature.metadata.depends_on.keys());
        let is_named = |other: &Feature| named.clone().any(|reference| other.metadata.answers_to(reference));
        let others = (0..found.len()).filter(|&index| found[index].1.metadata.id != feature.metadata.id);
        others.filter(|&index| is_named(&found[index].1)).collect()
    };
    let edges: Vec<_> = found.iter().map(earlier).collect();
    let nodes = found.iter().zip(&edges);
    let nodes =
        nodes.map(|((wanted, _), depends_on)| Node { wanted, aliases: &[], depends_on, installs_after: &[] });
    let order = install_order(&nodes.collect::<Vec<_>>(), &case.config.install_order)?;
    Ok(order.into_iter().map(|index| found[index].1.clone()).collect())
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
            Ok(Base::Dockerfile(DockerfileBase { file, context, target, args, ..DockerfileBase::default() }))
        }
        WrittenBase::Compose | WrittenBase::Unspecified => {
            Err(AuthoringError::Scenario(format!("{}: Docker Compose is not supported", case.name)))
        }
    }
}
