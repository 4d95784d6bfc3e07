//! Decides which containers are made anew, and says why.

use std::collections::BTreeMap;

use cofferdam_diagnostic::Failure;
use cofferdam_runtime::Description;
use cofferdam_spec::service::volumes_of;
use cofferdam_spec::{Content, Mount, Role};

use super::shared::Shared;
use crate::off_loop::off_loop;
use crate::plan::Plan;
use crate::services::Wanted;
use crate::state::{Kept, Record};

/// A digest of each thing that a container is made from, by its name in a message.
pub(super) type Parts = BTreeMap<String, String>;

/// Removes the last run's containers, but for those that can be started again. Returns the new
/// record, and whether the sandbox's own can.
pub(super) async fn replace(
    shared: &Shared,
    earlier: Option<Record>,
    description: &Description,
    services: &mut [Wanted],
) -> Result<(Record, bool), Failure> {
    let plan = &shared.plan;
    let prefix = volumes_of(&plan.folders, &plan.spec.name);
    let is_own = |it: &Mount| matches!(&it.content, Content::Volume { name, .. } if name.starts_with(&prefix));
    let all = services.iter().map(|it| &it.description);
    let has_volumes = all
        .chain([description])
        .flat_map(|it| &it.mounts)
        .any(is_own);
    let named = plan.services.all.iter().zip(&*services);
    let record = Record {
        workspace: plan.workspace.clone(),
        kept: plan.kept,
        endpoint: plan.endpoint.clone(),
        container: Some(description.container.clone()),
        services: named
            .map(|(it, wanted)| (it.side.name.clone(), wanted.description.container.clone()))
            .collect(),
        has_volumes: has_volumes || earlier.as_ref().is_some_and(|it| it.has_volumes),
        parts: parts(plan, description),
        running: true,
    };
    let Some(earlier) = earlier else {
        return Ok((record, false));
    };
    let lasts = |name: &String| {
        let has = |it: &Record| it.containers().any(|known| known == name);
        earlier.endpoint == record.endpoint && has(&earlier) && has(&record)
    };
    let reuse = lasts(&description.container);
    if !reuse && earlier.container.is_some() && earlier.kept == Kept::All {
        shared
            .journal
            .notice(notice(&cause(&earlier.parts, &record.parts)));
    }
    for (service, wanted) in plan.services.all.iter().zip(services) {
        let name = &service.side.name;
        wanted.reuse = lasts(&wanted.description.container);
        if !wanted.reuse && wanted.description.kept && earlier.services.contains_key(name) {
            let text =
                format!("the container of the service {name} is made anew; its volumes are kept");
            shared.journal.notice(text);
        }
    }
    let gone = Vec::from_iter(earlier.containers().filter(|it| !lasts(it)).cloned());
    let sandboxes = shared.sandboxes.clone();
    if !gone.is_empty()
        && let Some(text) = off_loop(move || sandboxes.remove_containers(&earlier, &gone)).await?
    {
        shared.journal.notice(text);
    }
    Ok((record, reuse))
}

fn parts(plan: &Plan, description: &Description) -> Parts {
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
        ("the services", plan.spec.linked.to_string()),
        ("the engine", format!("{:?}", plan.endpoint)),
        ("cofferdam or its transport", format!("{guest:?}")),
    ];
    let digest =
        |(name, text): (&str, String)| (name.to_owned(), cofferdam_store::digest(text, 12));
    parts.map(digest).into()
}

/// An earlier version stored no parts.
fn cause(earlier: &Parts, now: &Parts) -> String {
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
