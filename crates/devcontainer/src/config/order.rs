//! The order in which Features are installed.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::{FeatureRef, Wanted};

/// A Feature to install. Local references must be spelt one way for one folder.
#[derive(Debug)]
pub(crate) struct Node<'a> {
    pub(crate) wanted: &'a Wanted,
    /// Its `legacyIds` and its current id, which all name it within its namespace.
    pub(crate) aliases: &'a [String],
    /// Indices of the nodes that it needs.
    pub(crate) depends_on: &'a [usize],
    pub(crate) installs_after: &'a [FeatureRef],
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("these Features wait for each other: {}", .0.join(", "))]
pub struct Cycle(pub Vec<String>);

/// Indices of `nodes`. Each round takes the ready Features of the highest priority, sorted.
pub(crate) fn install_order(
    nodes: &[Node<'_>],
    preferred: &[FeatureRef],
) -> Result<Vec<usize>, Cycle> {
    let matchers = Vec::from_iter(nodes.iter().map(Node::matcher));
    let places = Vec::from_iter(matchers.iter().map(|is| preferred.iter().position(is)));
    let priority = |index: usize| places[index].map_or(0, |place| preferred.len() - place);
    let earlier = |node: &Node<'_>| -> BTreeSet<usize> {
        let soft =
            (0..nodes.len()).filter(|&other| node.installs_after.iter().any(&matchers[other]));
        soft.chain(node.depends_on.iter().copied()).collect()
    };
    let earlier: Vec<_> = nodes.iter().map(earlier).collect();
    let mut order = Vec::new();
    while order.len() < nodes.len() {
        let waiting = (0..nodes.len()).filter(|index| !order.contains(index));
        let ready = waiting
            .clone()
            .filter(|&index| earlier[index].iter().all(|other| order.contains(other)));
        let Some(highest) = ready.clone().map(priority).max() else {
            return Err(Cycle(
                waiting
                    .map(|index| nodes[index].wanted.id.clone())
                    .collect(),
            ));
        };
        let mut round: Vec<usize> = ready.filter(|&index| priority(index) == highest).collect();
        round.sort_by_cached_key(|&index| sort_key(nodes[index].wanted));
        order.extend(round);
    }
    Ok(order)
}

impl Node<'_> {
    /// Tells whether a reference names it. Tags and options play no part.
    fn matcher(&self) -> impl Fn(&FeatureRef) -> bool {
        let aliases = HashSet::<_>::from_iter(self.aliases.iter().map(|it| it.to_lowercase()));
        move |named| {
            let (FeatureRef::Oci(own), FeatureRef::Oci(named)) = (&self.wanted.reference, named)
            else {
                return self.wanted.reference == *named;
            };
            let (namespace, _) = own.repository.rsplit_once('/').unwrap_or_default();
            let alias =
                (named.repository.strip_prefix(namespace)).and_then(|it| it.strip_prefix('/'));
            own.registry == named.registry
                && (own.repository == named.repository
                    || alias.is_some_and(|it| aliases.contains(it)))
        }
    }
}

fn sort_key(wanted: &Wanted) -> impl Ord + use<> {
    // Kinds of source differ in their first characters, so the ids as written keep each kind
    // together.
    let names = match &wanted.reference {
        FeatureRef::Local(path) => vec![".".to_owned(), path.clone()],
        FeatureRef::Tarball(url) => vec![url.clone()],
        FeatureRef::Oci(oci) => {
            let resource = oci.resource();
            let (namespace, id) = resource.rsplit_once('/').unwrap_or_default();
            [namespace, id, oci.tag.as_deref().unwrap_or("latest")]
                .map(str::to_owned)
                .into()
        }
    };
    let names = Vec::from_iter(names.iter().map(|name| collation_key(name)));
    (names, options_key(&wanted.options))
}

fn options_key(options: &Value) -> (u8, usize, Vec<CollationKey>) {
    let text = |value: &Value| {
        collation_key(
            &value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned),
        )
    };
    match options {
        Value::Object(map) => {
            let mut members: Vec<_> = map.iter().collect();
            members.sort_by_key(|(name, _)| *name);
            let keys = members
                .into_iter()
                .flat_map(|(name, value)| [collation_key(name), text(value)]);
            (1, map.len(), keys.collect())
        }
        Value::Bool(_) => (0, 0, vec![text(options)]),
        _ => (2, 0, vec![text(options)]),
    }
}

type CollationKey = (Vec<usize>, Vec<bool>);

/// Sorts ASCII as Unicode's default collation does: punctuation, digits, letters, and only then
/// case.
pub(super) fn collation_key(text: &str) -> CollationKey {
    const ALPHABET: &str =
        "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz";
    let weight = |c: char| {
        ALPHABET
            .find(c.to_ascii_lowercase())
            .unwrap_or(ALPHABET.len() + c as usize)
    };
    (
        text.chars().map(weight).collect(),
        text.chars().map(char::is_uppercase).collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each Feature is an id and the ids that it installs after. All answer to the alias `old`.
    fn order(features: &[(&str, &[&str])], preferred: &[&str]) -> Result<String, Cycle> {
        let refs = |ids: &[&str]| {
            ids.iter()
                .map(|id| id.parse().unwrap())
                .collect::<Vec<FeatureRef>>()
        };
        let wanted = |id: &str| Wanted {
            id: id.into(),
            reference: id.parse().unwrap(),
            options: Value::Null,
        };
        let owned: Vec<_> = features
            .iter()
            .map(|(id, after)| (wanted(id), refs(after)))
            .collect();
        let aliases = ["old".to_owned()];
        let nodes = owned.iter().map(|(wanted, installs_after)| Node {
            wanted,
            aliases: &aliases,
            depends_on: &[],
            installs_after,
        });
        let order = install_order(&nodes.collect::<Vec<_>>(), &refs(preferred))?;
        Ok(order
            .into_iter()
            .map(|index| features[index].0)
            .collect::<Vec<_>>()
            .join(" "))
    }

    #[test]
    fn a_round_is_collated() {
        let features =
            ["a.example/n/a", "./Zed", "./ab", "./a-b", "./f", "./a_b"].map(|id| (id, &[][..]));
        assert_eq!(
            order(&features, &[]).unwrap(),
            "./a_b ./a-b ./ab ./f ./Zed a.example/n/a"
        );
    }

    #[test]
    fn a_priority_never_beats_a_dependency() {
        let features = [
            ("./a", &[][..]),
            ("./b", &["./c", "./absent"]),
            ("./c", &[]),
            ("./d", &[]),
        ];
        assert_eq!(
            order(&features, &["./b", "./d"]).unwrap(),
            "./d ./a ./c ./b"
        );
    }

    #[test]
    fn installs_after_ignores_the_tag_and_knows_old_names() {
        for named in ["r.example/n/new:9", "r.example/n/old"] {
            let features = [("./a", &[named][..]), ("r.example/n/new:1", &[])];
            assert_eq!(order(&features, &[]).unwrap(), "r.example/n/new:1 ./a");
        }
    }

    #[test]
    fn a_cycle_is_named() {
        let features = [("./a", &["./b"][..]), ("./b", &["./a"]), ("./c", &[])];
        assert_eq!(
            order(&features, &[]),
            Err(Cycle(vec!["./a".into(), "./b".into()]))
        );
    }
}
