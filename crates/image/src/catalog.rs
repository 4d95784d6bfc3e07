//! Chooses the built-in Features for what the user names and the project needs.

use std::collections::BTreeSet;

use cofferdam_devcontainer::feature::{Options, Request, short_id};
use cofferdam_wire::package;

use crate::{Hint, ImageError, Language, TOOLCHAINS};

/// Among the toolchains, it leaves out those that nobody named.
pub const NO_TOOLCHAIN: &str = "none";
/// pip installs for this toolchain's Python, and may need what the ones before it bring.
const LAST_BEFORE_PIP: &str = "node";

#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Goes before all others, so that images which differ in the rest share its layer.
    pub first: Option<Request>,
    /// A user that `first` creates, who is to have the use of the container runtime.
    pub user: Option<String>,
    pub apt: Vec<String>,
    pub pip: Vec<String>,
    pub toolchains: Vec<String>,
    /// The project's, whose files give the toolchains their versions.
    pub languages: Vec<Language>,
    /// Whether `tools` and the languages' toolchains come without being named.
    pub is_automatic: bool,
    /// Go last, in this order. One that names a Feature chosen above sets that Feature's options.
    pub features: Vec<Request>,
}

impl Selection {
    pub fn requests(&self) -> Result<Vec<Request>, ImageError> {
        self.check()?;
        let mut apt = listing("apt", "packages", &self.apt, ",");
        let mut pip = listing("pip-extras", "requirements", &self.pip, " ");
        let mut chosen = Vec::from_iter(self.first.clone());
        for id in TOOLCHAINS {
            if self.names(id) || self.implies(id) {
                let user = self.user.clone().filter(|_| id == "container-runtime");
                chosen.push(built_in(id, user.map(|user| ("users", user))));
            }
            // A requirement may need a package to build. Otherwise packages go last, as they change
            // most.
            if id == LAST_BEFORE_PIP && pip.is_some() {
                chosen.extend([apt.take(), pip.take()].into_iter().flatten());
            }
        }
        chosen.extend(apt);

        let mut last = self.features.clone();
        for request in &mut chosen {
            // Two lists are two installs: neither may replace the other.
            let refines = |other: &Request| {
                let has_list = ["packages", "requirements"]
                    .iter()
                    .any(|it| other.options.contains_key(*it));
                other.reference == request.reference && !has_list
            };
            if let Some(index) = last.iter().position(refines) {
                request.options.extend(last.remove(index).options);
            }
        }
        chosen.extend(last);
        Ok(chosen)
    }

    /// For the recipe that is made of [`Self::requests`].
    pub fn hints(&self) -> Vec<Hint> {
        let hint = |Language { id, asked }: &Language| {
            let has_options = self
                .features
                .iter()
                .any(|request| short_id(&request.reference) == *id);
            Hint {
                id,
                asked: asked.clone(),
                is_implied: !self.names(id) && !has_options,
            }
        };
        self.languages.iter().map(hint).collect()
    }

    fn names(&self, toolchain: &str) -> bool {
        self.toolchains
            .iter()
            .any(|name| name.eq_ignore_ascii_case(toolchain))
    }

    /// Not if the user brings another Feature for the language.
    fn implies(&self, id: &str) -> bool {
        let is_foreign = |request: &Request| {
            short_id(&request.reference) == id && !request.reference.starts_with("builtin:")
        };
        let is_needed =
            self.languages.iter().any(|it| it.id == id) && !self.features.iter().any(is_foreign);
        self.is_automatic && !self.names(NO_TOOLCHAIN) && (id == "tools" || is_needed)
    }

    fn check(&self) -> Result<(), ImageError> {
        let is_known = |name: &str| name == NO_TOOLCHAIN || TOOLCHAINS.contains(&name);
        let mut toolchains = self.toolchains.iter().map(|name| name.to_ascii_lowercase());
        if let Some(unknown) = toolchains.find(|name| !is_known(name)) {
            return Err(ImageError::UnknownToolchain(unknown));
        }
        let is_requirement = |text: &str| {
            !text.is_empty() && !text.starts_with('-') && !text.contains(char::is_whitespace)
        };
        if let Some(invalid) = self.pip.iter().find(|text| !is_requirement(text)) {
            return Err(ImageError::InvalidRequirement(invalid.clone()));
        }
        match self.apt.iter().find(|name| !package::is_name(name)) {
            Some(invalid) => Err(ImageError::InvalidPackage(invalid.clone())),
            None => Ok(()),
        }
    }
}

/// Sorted, so that the same items give the same image.
fn listing(id: &str, option: &str, items: &[String], separator: &str) -> Option<Request> {
    let sorted = Vec::from_iter(items.iter().map(String::as_str).collect::<BTreeSet<_>>());
    (!sorted.is_empty()).then(|| built_in(id, Some((option, sorted.join(separator)))))
}

fn built_in(id: &str, option: Option<(&str, String)>) -> Request {
    let options: Options = option
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value))
        .collect();
    Request {
        reference: format!("builtin:{id}"),
        options,
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn selections() -> impl Strategy<Value = Selection> {
        let toolchains = vec(select(&TOOLCHAINS[..]).prop_map(String::from), 0..6);
        (any::<bool>(), vec("[a-c]{1,2}(>=1,<2)?", 0..5), toolchains).prop_map(
            |(first, pip, toolchains)| {
                let first = first.then(|| built_in("first", None));
                Selection {
                    first,
                    pip,
                    toolchains,
                    ..Selection::default()
                }
            },
        )
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

        #[test]
        fn each_feature_asked_for_comes_once_in_catalog_order(selection in selections()) {
            let requests = selection.requests().unwrap();
            let ids: Vec<_> = requests.iter().map(|request| &request.reference["builtin:".len()..]).collect();
            let wanted = |id: &&str| match *id {
                "first" => selection.first.is_some(),
                "pip-extras" => !selection.pip.is_empty(),
                id => selection.toolchains.contains(&id.to_owned()),
            };
            let all = ["first", "tools", "python", "node", "pip-extras", "rust", "go", "container-runtime"];
            prop_assert_eq!(ids, all.into_iter().filter(wanted).collect::<Vec<_>>());

            let listed = requests.iter().filter_map(|request| request.options.get("requirements"));
            let listed: Vec<_> = listed.flat_map(|text| text.split(' ')).collect();
            let mut expected = selection.pip.clone();
            expected.sort();
            expected.dedup();
            prop_assert_eq!(listed, expected);
        }

        #[test]
        fn order_and_repeats_change_nothing(selection in selections()) {
            let mirrored = |list: &[String]| list.iter().rev().chain(list).cloned().collect();
            let (pip, toolchains) = (mirrored(&selection.pip), mirrored(&selection.toolchains));
            let other = Selection { pip, toolchains, ..selection.clone() };
            prop_assert_eq!(other.requests().unwrap(), selection.requests().unwrap());
        }

        #[test]
        fn one_bad_entry_spoils_any_selection(selection in selections(), bad in r"[a-z]{0,3}\s[a-z]{0,3}") {
            let (mut pip, mut toolchain) = (selection.clone(), selection);
            pip.pip.push(bad.clone());
            toolchain.toolchains.push(bad);
            prop_assert!(matches!(pip.requests(), Err(ImageError::InvalidRequirement(_))));
            prop_assert!(matches!(toolchain.requests(), Err(ImageError::UnknownToolchain(_))));
        }
    }

    #[test]
    fn a_feature_named_again_sets_options_and_keeps_its_place() {
        let parse = |texts: &[&str]| {
            texts
                .iter()
                .map(|text| text.parse().unwrap())
                .collect::<Vec<Request>>()
        };
        let selection = Selection {
            user: Some("dev".into()),
            toolchains: vec!["container-runtime".into(), "Go".into()],
            features: parse(&["./mine", "builtin:go,version=system"]),
            ..Selection::default()
        };
        let expected = parse(&[
            "builtin:go,version=system",
            "builtin:container-runtime,users=dev",
            "./mine",
        ]);
        assert_eq!(selection.requests().unwrap(), expected);
    }

    fn references(selection: &Selection) -> String {
        let requests = selection.requests().unwrap();
        Vec::from_iter(
            requests
                .iter()
                .map(|it| it.reference.trim_start_matches("builtin:")),
        )
        .join(" ")
    }

    #[test]
    fn the_projects_languages_add_to_what_is_named_unless_the_user_says_otherwise() {
        let languages = ["go", "node"]
            .map(|id| Language { id, asked: None })
            .to_vec();
        let toolchains = vec!["rust".into(), "go".into()];
        let mut selection = Selection {
            languages,
            toolchains,
            ..Selection::default()
        };
        assert_eq!(references(&selection), "rust go");
        selection.is_automatic = true;
        assert_eq!(references(&selection), "tools node rust go");
        assert_eq!(
            Vec::from_iter(selection.hints().iter().map(|hint| hint.is_implied)),
            [false, true]
        );
        selection
            .features
            .push("example.com/features/node:1".parse().unwrap());
        assert_eq!(
            references(&selection),
            "tools rust go example.com/features/node:1"
        );
        (selection.toolchains, selection.features) = (vec!["none".into(), "go".into()], Vec::new());
        assert_eq!(references(&selection), "go");
    }

    #[test]
    fn packages_are_bare_names_and_go_last_unless_pip_may_need_them() {
        let apt = ["tree", "g++", "python3.13-dev", "tree"]
            .map(String::from)
            .to_vec();
        let mut selection = Selection {
            apt,
            toolchains: vec!["go".into()],
            ..Selection::default()
        };
        assert_eq!(
            selection.requests().unwrap()[1].options["packages"],
            "g++,python3.13-dev,tree"
        );
        selection.pip.push("psycopg2".into());
        assert_eq!(references(&selection), "apt pip-extras go");
        for bad in [
            "", "a", "-y", "tree-", "tree=1", "./a.deb", "a b", "a,b", "lib*", "a:i386", "~i",
            "Tree",
        ] {
            selection.apt = vec![bad.into()];
            assert!(
                matches!(selection.requests(), Err(ImageError::InvalidPackage(_))),
                "{bad}"
            );
        }
    }

    #[test]
    fn every_copy_of_an_installer_is_the_agents() {
        let load = |id| crate::Feature::built_in(id, Options::new()).unwrap();
        for (id, file) in [
            ("node", "node.sh"),
            ("python", "python.sh"),
            ("tools", "gh.sh"),
        ] {
            assert!(
                load(id).files.get(file).unwrap() == load("agent").files.get(file).unwrap(),
                "{file}"
            );
        }
        assert_eq!(
            load("python").option("uvVersion").unwrap(),
            load("agent").option("uvVersion").unwrap()
        );
    }
}
