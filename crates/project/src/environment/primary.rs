//! The Compose service that the sandbox's own container plays.

use std::path::{Path, PathBuf};

use cofferdam_compose::{Mount, Service, Source};
use cofferdam_devcontainer::config::{self, MountKind, RunArg};
use cofferdam_spec::{Content, HOME};

use super::Decision;

/// A command with one of these only keeps a container alive.
const IDLE: [&str; 3] = ["sleep", "/dev/null", "docker-init.sh"];

impl<'a> Decision<'a, '_> {
    fn played(&self) -> Option<(&'a str, &'a Service, &'a str)> {
        let (compose, _) = self.compose?;
        let (name, service) = compose.primary.as_ref()?;
        Some((name, service, &compose.origin))
    }

    /// Whether it shows the whole worktree.
    fn is_view(&self, mount: &Mount) -> bool {
        let root = &self.configuration.location.root;
        matches!(&mount.source, Source::Bind(source) if source == root || Some(&**source) == root.parent())
    }

    /// These come first, since other mounts lie in them.
    pub(super) fn primary_views(&mut self) {
        let Some((name, service, origin)) = self.played() else {
            return;
        };
        for mount in &service.mounts {
            if self.is_view(mount) {
                self.primary_mount(name, &self.narrowed(mount)[0], origin);
            }
        }
    }

    pub(super) fn primary(&mut self) {
        let Some((name, service, origin)) = self.played() else {
            return;
        };
        for mount in &service.mounts {
            if !self.is_view(mount) {
                self.primary_mount(name, mount, origin);
            }
        }
        self.env.extend(service.environment.clone());
        self.user.clone_from(&service.user);
        for (flag, value) in &service.flags {
            self.flag(&RunArg::new(flag, value.as_deref()), origin);
        }
        for port in &service.ports {
            self.port(
                &format!("{}:{}", port.published.unwrap_or(port.target), port.target),
                origin,
            );
        }
        let words = service.entrypoint.iter().chain(&service.command).flatten();
        let words = Vec::from_iter(
            words.filter(|it| !matches!(it.rsplit('/').next(), Some("sh" | "bash" | "zsh"))),
        );
        if !words.is_empty()
            && !words
                .iter()
                .any(|word| IDLE.iter().any(|it| word.contains(it)))
        {
            self.unsupported(
                &format!("services.{name}.command"),
                origin,
                "your own command takes its place",
            );
        }
        if service.healthcheck.test.is_some() {
            self.unsupported(
                &format!("services.{name}.healthcheck"),
                origin,
                "your own command is not checked",
            );
        }
        self.unsupported.extend(service.unsupported.clone());
    }

    /// A bind of the repository's parent would show every project beside it. It gives the worktree
    /// alone, under its own name and then under its primary checkout's.
    pub(super) fn narrowed(&self, mount: &Mount) -> Vec<Mount> {
        let location = &self.configuration.location;
        if !matches!(&mount.source, Source::Bind(source) if Some(&**source) == location.root.parent())
        {
            return vec![mount.clone()];
        }
        let git_dir = location
            .git_dir
            .as_deref()
            .filter(|it| it.ends_with(".git"));
        let tops = [location.root.as_path()]
            .into_iter()
            .chain(git_dir.and_then(Path::parent));
        let mut all = Vec::from_iter(tops.map(|top| Mount {
            source: Source::Bind(location.root.clone()),
            target: mount.target.join(top.file_name().unwrap_or_default()),
            ..*mount
        }));
        all.dedup();
        all
    }

    fn primary_mount(&mut self, name: &str, mount: &Mount, origin: &str) {
        let target = mount.target.display().to_string();
        let (kind, source) = match &mount.source {
            Source::Bind(path) => match path.strip_prefix("~") {
                Ok(rest) => (
                    MountKind::Bind,
                    format!("${{localEnv:HOME}}/{}", rest.display()),
                ),
                Err(_) => (MountKind::Bind, path.display().to_string()),
            },
            Source::External(name) => (MountKind::Volume, name.clone()),
            Source::Tmpfs(options) if options.is_empty() => return self.tmpfs(&target, origin),
            Source::Tmpfs(options) => {
                return self.tmpfs(&format!("{target}:{}", options.join(",")), origin);
            }
            Source::Volume(_) | Source::Anonymous => {
                return match self.target(&target) {
                    Ok(target) => self.primary_volume(name, mount, target),
                    Err(why) => self.unsupported(&format!("the volume at {target}"), origin, why),
                };
            }
        };
        let (read_only, options) = (mount.read_only, Vec::new());
        self.mount(
            &config::Mount {
                kind,
                source,
                target,
                read_only,
                options,
            },
            origin,
        );
    }

    fn primary_volume(&mut self, name: &str, mount: &Mount, target: PathBuf) {
        let others = self.compose.iter().flat_map(|(it, _)| it.others.values());
        let is_shared = mount.source != Source::Anonymous
            && others
                .flat_map(|it| &it.mounts)
                .any(|it| it.source == mount.source);
        let is_users =
            target.starts_with(&self.configuration.location.root) || target.starts_with(HOME);
        // A database would not start on files that had been given to the user.
        if !mount.read_only && (is_users || !is_shared) {
            self.result.setup.volumes.push(target.clone());
        }
        self.add_mount(self.own_volume(name, mount), target);
    }

    /// One with no name gets one, so that it outlasts its container.
    pub(super) fn own_volume(&self, service: &str, mount: &Mount) -> Content {
        let prefix = self.compose.map_or("", |(_, choices)| &choices.volumes);
        let place = cofferdam_store::digest(mount.target.as_os_str().as_encoded_bytes(), 8);
        Content::Volume {
            name: match &mount.source {
                Source::Volume(key) => format!("{prefix}{key}"),
                _ => format!("{prefix}.{service}-{place}"),
            },
            read_only: mount.read_only,
            options: Vec::new(),
        }
    }
}
