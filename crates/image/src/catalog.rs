//! Chooses the Features for a list of toolchains and pip requirements.

use std::collections::BTreeSet;

use cofferdam_devcontainer::feature::{Options, Request};

use crate::ImageError;

/// In install order. Each is the id of a built-in Feature.
pub const TOOLCHAINS: [&str; 3] = ["rust", "go", "container-runtime"];

#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Goes before all others, so that images which differ in the rest share its layer.
    pub first: Option<Request>,
    /// A user that `first` creates, who is to have the use of the container runtime.
    pub user: Option<String>,
    pub pip: Vec<String>,
    pub toolchains: Vec<String>,
    /// Go last, in this order. One that names a Feature chosen above sets that Feature's options.
    pub features: Vec<Request>,
}

impl Selection {
    pub fn requests(&self) -> Result<Vec<Request>, ImageError> {
        let toolchains: Vec<_> = self
            .toolchains
            .iter()
            .map(|name| name.to_ascii_lowercase())
            .collect();
        if let Some(unknown) = toolchains
            .iter()
            .find(|name| !TOOLCHAINS.contains(&name.as_str()))
        {
            return Err(ImageError::UnknownToolchain(unknown.clone()));
        }
        let is_requirement = |text: &str| {
            !text.is_empty() && !text.starts_with('-') && !text.contains(char::is_whitespace)
        };
        if let Some(invalid) = self.pip.iter().find(|text| !is_requirement(text)) {
            return Err(ImageError::InvalidRequirement(invalid.clone()));
        }

        let mut chosen = Vec::from_iter(self.first.clone());
        if !self.pip.is_empty() {
            let sorted =
                Vec::from_iter(self.pip.iter().map(String::as_str).collect::<BTreeSet<_>>());
            chosen.push(built_in(
                "pip-extras",
                Some(("requirements", sorted.join(" "))),
            ));
        }
        for id in TOOLCHAINS
            .into_iter()
            .filter(|id| toolchains.iter().any(|name| name == id))
        {
            let user = self.user.clone().filter(|_| id == "container-runtime");
            chosen.push(built_in(id, user.map(|user| ("users", user))));
        }

        let mut last = self.features.clone();
        for request in &mut chosen {
            // Two lists of requirements are two installs: neither may replace the other.
            let refines = |other: &Request| {
                other.reference == request.reference && !other.options.contains_key("requirements")
            };
            if let Some(index) = last.iter().position(refines) {
                request.options.extend(last.remove(index).options);
            }
        }
        chosen.extend(last);
        Ok(chosen)
    }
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
            let all = ["first", "pip-extras", "rust", "go", "container-runtime"];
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
}
