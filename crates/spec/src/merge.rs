//! Makes one list of all of a sandbox's mounts, in which none undoes another.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::Diagnose;

use crate::mount::{Content, HOME, Mount, OWN_FOLDER, Role};

#[derive(Debug, thiserror::Error)]
#[error("cannot mount {what}: {why}")]
pub struct BadMount {
    pub what: String,
    pub why: String,
}

impl Diagnose for BadMount {
    fn code(&self) -> &'static str {
        "bad_mount"
    }

    fn hint(&self) -> String {
        "write --mount PATH[:TARGET][:ro], with a PATH that exists, and an absolute TARGET that no other mount has".into()
    }
}

/// The result is by target, so that a folder comes before what is mounted in it.
/// Sources must be real paths.
pub fn merge(mounts: &[Mount]) -> Result<Vec<Mount>, BadMount> {
    merged(mounts, true)
}

/// A service has the workspace only in its views, and may write to nothing of git's. A view of
/// what is hidden is left out, since a folder in a file's place would only mislead it.
pub fn merge_for_service(mounts: &[Mount]) -> Result<Vec<Mount>, BadMount> {
    let frozen = |mount: &Mount| match mount.writable_source() {
        Some(source) if mount.role == Role::Git && !is_anchor(mount) => {
            Mount::read_only(Role::Git, source, &mount.target)
        }
        _ => mount.clone(),
    };
    let all = Vec::from_iter(mounts.iter().map(frozen));
    let shown = |mount: &Mount| match (guard_over(mount, &all), mount.bind()) {
        (Some(guard), Some((source, _))) => (guard.bind() == Some((&guard.target, true)))
            .then(|| Mount::read_only(Role::Project, source, &mount.target)),
        _ => Some(mount.clone()),
    };
    merged(&Vec::from_iter(all.iter().filter_map(shown)), false)
}

fn merged(mounts: &[Mount], has_workspace: bool) -> Result<Vec<Mount>, BadMount> {
    let mounts: Vec<Mount> = mounts
        .iter()
        .map(|mount| within_guards(within_users_limits(mount, mounts), mounts))
        .collect();
    let repeated = has_workspace.then(|| in_views(&mounts));
    let mounts = [repeated.unwrap_or_default(), mounts].concat();
    let guards = guards_everywhere(&mounts, has_workspace);
    let aliases = read_only_aliases(&mounts, &guards);
    let others = mounts.into_iter().filter(|mount| mount.role != Role::Git);
    let (yielding, firm): (Vec<_>, Vec<_>) = others.chain(aliases).chain(guards).partition(yields);

    let mut merged: BTreeMap<PathBuf, Mount> = BTreeMap::new();
    for mount in firm {
        if let Some(why) = reserved(&mount.target).filter(|_| shows_host(&mount)) {
            return Err(refusal(&mount, why));
        }
        let taken = merged
            .entry(mount.target.clone())
            .or_insert_with(|| mount.clone());
        if taken.content != mount.content {
            let why = format!("something else is mounted at {}", mount.target.display());
            return Err(refusal(
                if mount.is_requested() { &mount } else { taken },
                why,
            ));
        }
    }
    for mount in yielding {
        merged.entry(mount.target.clone()).or_insert(mount);
    }
    Ok(merged.into_values().collect())
}

/// Why nothing that is asked for may be mounted there, if so.
pub fn reserved(target: &Path) -> Option<String> {
    // The guest edits files in /etc, and an engine would make mount points in the host's /home.
    let taken = target.starts_with(OWN_FOLDER)
        || Path::new(HOME).starts_with(target)
        || target == Path::new("/etc");
    taken.then(|| format!("the sandbox needs {} for itself", target.display()))
}

fn refusal(mount: &Mount, why: String) -> BadMount {
    let what = mount
        .bind()
        .map_or(mount.target.as_path(), |(source, _)| source);
    BadMount {
        what: what.display().to_string(),
        why,
    }
}

fn yields(mount: &Mount) -> bool {
    matches!(mount.role, Role::Cache | Role::Alias) || is_anchor(mount)
}

/// A folder that git mounts on itself only needs to be a mount point.
fn is_anchor(mount: &Mount) -> bool {
    mount.role == Role::Git && mount.writable_source() == Some(&mount.target)
}

/// A project cannot write what the user has mounted read-only.
fn within_users_limits(mount: &Mount, all: &[Mount]) -> Mount {
    let users = all.iter().filter(|other| other.role == Role::User);
    let mut frozen = users
        .filter_map(Mount::bind)
        .filter(|(_, read_only)| *read_only);
    match mount.writable_source() {
        Some(source)
            if mount.role == Role::Project && frozen.any(|(top, _)| source.starts_with(top)) =>
        {
            Mount::read_only(mount.role, source, &mount.target)
        }
        _ => mount.clone(),
    }
}

fn shows_host(mount: &Mount) -> bool {
    mount.is_requested() || mount.role == Role::View
}

/// The innermost guard or mask that a view's source lies below.
fn guard_over<'a>(mount: &Mount, all: &'a [Mount]) -> Option<&'a Mount> {
    let covers = |guard: &Mount| {
        let is_below = |(source, _): (&Path, bool)| source.starts_with(&guard.target);
        guard.role == Role::Git && !is_anchor(guard) && mount.bind().is_some_and(is_below)
    };
    let guards = all
        .iter()
        .filter(|it| mount.role == Role::View && covers(it));
    guards.max_by_key(|it| it.target.as_os_str().len())
}

/// A view of what lies below a guard or a mask would get round it.
fn within_guards(mount: Mount, all: &[Mount]) -> Mount {
    match guard_over(&mount, all) {
        Some(_) => Mount {
            content: Content::Hide,
            ..mount
        },
        None => mount,
    }
}

/// What is mounted within the workspace is in each view of that place too.
fn in_views(mounts: &[Mount]) -> Vec<Mount> {
    let mut repeated = Vec::new();
    for view in mounts.iter().filter(|mount| mount.role == Role::View) {
        let Some((shown, false)) = view.bind() else {
            continue;
        };
        for inner in mounts
            .iter()
            .filter(|it| it.is_requested() || it.role == Role::Private)
        {
            if let Ok(below) = inner.target.strip_prefix(shown) {
                repeated.push(Mount {
                    content: inner.content.clone(),
                    target: view.target.join(below).components().collect(),
                    role: Role::Alias,
                });
            }
        }
    }
    repeated
}

/// Git's mounts, and each again wherever another mount shows its target under a second path.
fn guards_everywhere(mounts: &[Mount], has_workspace: bool) -> Vec<Mount> {
    let own = || mounts.iter().filter(|mount| mount.role == Role::Git);
    let mut all: BTreeMap<PathBuf, Mount> = own()
        .filter(|_| has_workspace)
        .map(|guard| (guard.target.clone(), guard.clone()))
        .collect();
    for view in mounts.iter().filter(|mount| shows_host(mount)) {
        let Some((shown, frozen)) = view.bind() else {
            continue;
        };
        for guard in own() {
            let Ok(below) = guard.target.strip_prefix(shown) else {
                continue;
            };
            let mut copy = Mount {
                target: view.target.join(below).components().collect(),
                ..guard.clone()
            };
            if let Content::Bind { read_only, .. } = &mut copy.content {
                *read_only |= frozen;
            }
            all.entry(copy.target.clone()).or_insert(copy);
        }
    }
    all.into_values().collect()
}

/// What is mounted read-only may also lie inside the worktree or a writable mount. It is read-only
/// there too, unless git hides or guards that place.
fn read_only_aliases(mounts: &[Mount], guards: &[Mount]) -> Vec<Mount> {
    let views = || {
        mounts
            .iter()
            .filter(|mount| shows_host(mount) || mount.role == Role::Workspace)
    };
    let mut aliases = Vec::new();
    for (source, _) in views()
        .filter(|mount| mount.role != Role::View)
        .filter_map(Mount::bind)
        .filter(|(_, read_only)| *read_only)
    {
        for view in views() {
            let outer = view.writable_source().filter(|outer| *outer != source);
            let Some(below) = outer.and_then(|outer| source.strip_prefix(outer).ok()) else {
                continue;
            };
            let target = view.target.join(below);
            // A guard that shows the host's own folder, writable, covers nothing.
            let covers = |guard: &Mount| {
                target.starts_with(&guard.target)
                    && !guard
                        .writable_source()
                        .is_some_and(|it| source.starts_with(it))
            };
            if !guards.iter().any(covers) {
                aliases.push(Mount::read_only(Role::Alias, source, target));
            }
        }
    }
    aliases
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(more: &[Mount]) -> Result<Vec<String>, String> {
        let show = |mount: Mount| match mount.bind() {
            Some((source, read_only)) => {
                format!(
                    "{}:{}{}",
                    source.display(),
                    mount.target.display(),
                    if read_only { ":ro" } else { "" }
                )
            }
            None => format!("hide {}", mount.target.display()),
        };
        let all = merge(&[&[Mount::writable(Role::Workspace, "/w", "/w")], more].concat());
        Ok(all
            .map_err(|error| error.to_string())?
            .into_iter()
            .map(show)
            .collect())
    }

    #[test]
    fn what_the_user_mounts_read_only_is_so_under_every_path() {
        let mounts = [
            Mount::read_only(Role::User, "/data/keep", "/keep"),
            Mount::writable(Role::Project, "/data", "/outer"),
            Mount::writable(Role::Project, "/data/keep", "/same"),
            Mount::writable(Role::Project, "/data/keep/part", "/part"),
        ];
        let wanted = [
            "/data/keep:/keep:ro",
            "/data:/outer",
            "/data/keep:/outer/keep:ro",
            "/data/keep/part:/part:ro",
        ];
        let merged = merged(&mounts).unwrap();
        for mount in wanted.into_iter().chain(["/data/keep:/same:ro"]) {
            assert!(merged.contains(&mount.to_owned()), "{mount} in {merged:?}");
        }
    }

    #[test]
    fn a_service_reads_what_is_guarded_and_goes_without_what_is_hidden() {
        let mounts = [
            Mount::read_only(Role::Git, "/empty", "/w/.env"),
            Mount::read_only(Role::Git, "/w/hooks", "/w/hooks"),
            Mount::writable(Role::View, "/w/.env", "/app/.env"),
            Mount::writable(Role::View, "/w/hooks/one", "/one"),
        ];
        let wanted = Mount::read_only(Role::Project, "/w/hooks/one", "/one");
        assert_eq!(merge_for_service(&mounts).unwrap(), [wanted]);
    }

    #[test]
    fn a_guard_is_repeated_in_each_view_and_only_a_real_one_displaces_an_alias() {
        let mounts = [
            Mount::writable(Role::Git, "/w/a", "/w/a"),
            Mount {
                content: Content::Hide,
                target: "/w/a/secret".into(),
                role: Role::Git,
            },
            Mount::read_only(Role::User, "/w/a/docs", "/docs"),
            Mount::read_only(Role::User, "/w/a/secret/x", "/x"),
            Mount::writable(Role::User, "/w/a", "/view"),
        ];
        let merged = merged(&mounts).unwrap();
        for mount in [
            "hide /view/secret",
            "/w/a/docs:/w/a/docs:ro",
            "/w/a/docs:/view/docs:ro",
        ] {
            assert!(merged.contains(&mount.to_owned()), "{mount} in {merged:?}");
        }
        assert!(
            !merged.iter().any(|mount| mount.ends_with("secret/x:ro")),
            "{merged:?}"
        );
    }

    #[test]
    fn two_things_at_one_target_are_refused_unless_one_gives_way() {
        let user = Mount::writable(Role::User, "/a", "/t");
        let with = |role| {
            merged(&[
                Mount::writable(role, "/b", "/t"),
                user.clone(),
                user.clone(),
            ])
        };
        assert_eq!(with(Role::Cache).unwrap(), ["/a:/t", "/w:/w"]);
        for role in [Role::Project, Role::Git, Role::Relay] {
            assert_eq!(
                with(role).unwrap_err(),
                "cannot mount /a: something else is mounted at /t"
            );
        }
        assert!(
            merged(&[Mount::writable(Role::Project, "/a", "/home")])
                .unwrap_err()
                .contains("for itself")
        );
    }
}
