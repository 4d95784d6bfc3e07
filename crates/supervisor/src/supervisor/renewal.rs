//! Says why a container is made anew.

use std::collections::BTreeMap;

use cofferdam_runtime::Description;
use cofferdam_spec::{Mount, Role};

use crate::plan::Plan;

/// A digest of each thing that a container is made from, by its name in a message.
pub(super) type Parts = BTreeMap<String, String>;

pub(super) fn parts(plan: &Plan, description: &Description) -> Parts {
    let (guest, others): (Vec<&Mount>, Vec<_>) = description
        .mounts
        .iter()
        .partition(|it| it.role == Role::Guest);
    let parts = [
        ("the image", plan.spec.image.clone()),
        ("the mounts or hidden files", format!("{others:?}")),
        (
            "the limits or privileges",
            format!("{:?}", plan.spec.limits),
        ),
        ("the network mode", plan.spec.networked.to_string()),
        ("the engine", format!("{:?}", plan.endpoint)),
        ("cofferdam or its transport", format!("{guest:?}")),
    ];
    let digest =
        |(name, text): (&str, String)| (name.to_owned(), cofferdam_store::digest(text, 12));
    parts.map(digest).into()
}

/// An earlier version stored no parts.
pub(super) fn cause(earlier: &Parts, now: &Parts) -> String {
    let differs =
        |(name, digest): &(&String, &String)| earlier.get(*name).is_some_and(|it| it != *digest);
    let changed = Vec::from_iter(now.iter().filter(differs).map(|(name, _)| name.as_str()));
    if changed.is_empty() {
        return "cofferdam or the options changed".into();
    }
    format!("{} changed", changed.join(" and "))
}

pub(super) fn notice(why: &str) -> String {
    format!("the container is made anew, since {why}; the home and the worktree are kept")
}
