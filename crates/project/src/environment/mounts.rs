//! Mounts, and the other paths to the worktree.
//!
//! The whole worktree, and a part that is to be read-only, get a mount. Any other path is a link,
//! since a sandbox could swap the part that a mount would show.

use std::path::{Path, PathBuf};

use cofferdam_devcontainer::config::{Mount, MountKind, host_variables};
use cofferdam_spec::{Content, HOME, OWN_FOLDER, Role};
use cofferdam_store::files::tidy;
use cofferdam_trust::Privilege;
use cofferdam_wire::Link;

use super::Decision;

pub(super) const SOCKETS: [&str; 3] = ["docker.sock", "podman.sock", "containerd.sock"];
/// Each can repeat all the others, and all the guards.
const MAX_MOUNTS: usize = 64;

/// Of a tmpfs.
pub(super) fn is_plain_option(option: &str) -> bool {
    let name = option.split('=').next().unwrap_or_default();
    [
        "rw", "ro", "exec", "noexec", "nosuid", "nodev", "size", "mode", "uid", "gid",
    ]
    .contains(&name)
}

impl Decision<'_, '_> {
    pub(super) fn workspace(&mut self) {
        if !self.configuration.is_present() {
            return;
        }
        let (location, origin) = (&self.configuration.location, self.configuration.origin());
        let under_workspaces =
            |folder: &Path| Path::new("/workspaces").join(folder.file_name().unwrap_or_default());
        match &self.configuration.config.workspace_mount {
            Some(mount) if self.configuration.config.compose.is_none() => {
                self.mount(mount, &origin)
            }
            _ => self.view(under_workspaces(&location.root), &location.root, false),
        }
        let folder = tidy(Path::new(self.configuration.variables.container_folder()));
        if folder.is_absolute()
            && self.through_links(&folder) == folder
            && self.target(&folder.to_string_lossy()).is_ok()
        {
            self.link(folder.clone(), &location.folder, false);
        }
        if self.through_links(&folder).starts_with(&location.root) && !folder.starts_with(HOME) {
            self.folder = folder;
        } else if let Some(written) = &self.configuration.config.workspace_folder {
            self.unsupported(
                &format!("workspaceFolder {written}"),
                &origin,
                "the worktree cannot be shown there",
            );
        }
        // Configurations often spell out the name of the primary checkout.
        if let Some(primary) = location
            .git_dir
            .as_deref()
            .filter(|dir| dir.ends_with(".git"))
            .and_then(Path::parent)
        {
            self.link(under_workspaces(primary), &location.root, false);
        }
    }

    pub(super) fn link(&mut self, path: PathBuf, target: &Path, replaces: bool) {
        let link = Link {
            path,
            target: target.to_owned(),
            replaces,
        };
        if self.claim(&link) {
            self.result.setup.links.push(link);
        }
    }

    fn view(&mut self, path: PathBuf, source: &Path, read_only: bool) {
        let link = Link {
            path,
            target: source.to_owned(),
            replaces: true,
        };
        if self.claim(&link) {
            let (source, target) = (link.target, link.path);
            self.result.mounts.push(cofferdam_spec::Mount {
                content: Content::Bind { source, read_only },
                target,
                role: Role::View,
            });
        }
    }

    /// Whether the place was free.
    fn claim(&mut self, link: &Link) -> bool {
        let overlaps = |other: &Path| other.starts_with(&link.path) || link.path.starts_with(other);
        let is_free = !overlaps(&self.configuration.location.root)
            && !self.places.iter().any(|other| overlaps(&other.path));
        self.places.extend(is_free.then(|| link.clone()));
        is_free
    }

    pub(super) fn through_links(&self, path: &Path) -> PathBuf {
        let mut links = self.places.iter();
        links
            .find_map(|link| Some(tidy(&link.target.join(path.strip_prefix(&link.path).ok()?))))
            .unwrap_or(path.into())
    }

    pub(super) fn mount(&mut self, written: &Mount, origin: &str) {
        let (what, location) = (written.to_string(), &self.configuration.location);
        if written.kind == MountKind::Bind && written.source.ends_with("docker.sock") {
            return self.engine_socket(&written.target, origin);
        }
        let reads_host = !host_variables(&what).is_empty();
        let source = self.granted_text(&written.source);
        let host_path = tidy(&location.folder.join(&source));
        let in_worktree =
            written.kind == MountKind::Bind && !reads_host && host_path.starts_with(&location.root);
        let is_tmpfs_option = |option: &String| {
            option.starts_with("tmpfs-size=") || option.starts_with("tmpfs-mode=")
        };
        // Judged without the host's values, so that `trust` sees the same request as `run`.
        let name = self.configuration.variables.expand(&written.source);
        let is_private = written.source.is_empty()
            || (name.contains(self.configuration.variables.id()) && !name.contains('/'));
        let needs = match written.kind {
            MountKind::Bind if in_worktree => None,
            MountKind::Bind if SOCKETS.iter().any(|name| written.source.ends_with(name)) => {
                Some(Privilege::EngineSocket)
            }
            MountKind::Bind => Some(Privilege::HostMount),
            _ if !written.options.iter().all(is_tmpfs_option) => Some(Privilege::HostMount),
            MountKind::Volume if !is_private => Some(Privilege::SharedVolume),
            _ => reads_host.then_some(Privilege::HostVariable),
        };
        if needs.is_some_and(|kind| !self.judge.ask(kind, &what, origin)) {
            return;
        }
        let target = match self.target(&self.granted_text(&written.target)) {
            Ok(target) => target,
            // The worktree's own mount, written out.
            Err(_)
                if in_worktree
                    && self.through_links(Path::new(&self.granted_text(&written.target)))
                        == host_path =>
            {
                return;
            }
            Err(why) => return self.unsupported(&what, origin, why),
        };
        if written.kind == MountKind::Bind && !written.options.is_empty() {
            self.unsupported(
                &format!("{} in {what}", written.options.join(",")),
                origin,
                "a bind mount takes no options",
            );
        }
        match written.kind {
            MountKind::Bind if in_worktree => {
                if let Err(why) = self.part(host_path, target, written.read_only) {
                    self.unsupported(&what, origin, why);
                }
            }
            MountKind::Bind if source.is_empty() || !host_path.exists() => {
                self.unsupported(&what, origin, "its source does not exist")
            }
            MountKind::Bind => {
                self.add_mount(
                    Content::Bind {
                        source: host_path,
                        read_only: written.read_only,
                    },
                    target,
                );
            }
            MountKind::Volume | MountKind::Tmpfs => {
                let options = written
                    .options
                    .iter()
                    .map(|option| self.granted_text(option))
                    .collect();
                let read_only = written.read_only;
                let content = match written.kind {
                    MountKind::Volume => Content::Volume {
                        name: source,
                        read_only,
                        options,
                    },
                    _ => Content::Tmpfs { read_only, options },
                };
                self.add_mount(content, target.clone());
                if needs != Some(Privilege::HostMount) && !read_only {
                    self.result.setup.volumes.push(target);
                }
            }
        }
    }

    /// `source` is in the worktree.
    fn part(
        &mut self,
        source: PathBuf,
        target: PathBuf,
        read_only: bool,
    ) -> Result<(), &'static str> {
        let root = &self.configuration.location.root;
        if read_only && !source.canonicalize().is_ok_and(|it| it == source) {
            return Err("its source does not exist, or is a link");
        }
        if target == source && !read_only {
            return Ok(());
        }
        if target == source && target != *root {
            let view = cofferdam_spec::Mount::read_only(Role::View, source, target);
            self.result.mounts.push(view);
        } else if target.starts_with(root) {
            return Err("one part of the worktree cannot be laid over another");
        } else if read_only || source == *root {
            self.view(target, &source, read_only);
        } else {
            self.link(target, &source, true);
        }
        Ok(())
    }

    pub(super) fn add_mount(&mut self, content: Content, target: PathBuf) {
        self.result.mounts.push(cofferdam_spec::Mount {
            content,
            target,
            role: Role::Project,
        });
    }

    /// `--tmpfs TARGET[:OPTIONS]`.
    pub(super) fn tmpfs(&mut self, written: &str, origin: &str) {
        let text = self.text("--tmpfs", written, origin);
        let (target, options) = text.split_once(':').unwrap_or((&text, "rw"));
        let what = format!("--tmpfs={written}");
        if options.split(',').all(is_plain_option)
            || self.judge.ask(Privilege::RunArgument, &what, origin)
        {
            match self.target(target) {
                Ok(target) => {
                    let options = options.split(',').map(str::to_owned).collect();
                    self.add_mount(
                        Content::Tmpfs {
                            read_only: false,
                            options,
                        },
                        target,
                    );
                }
                Err(why) => self.unsupported(&what, origin, why),
            }
        }
    }

    /// Where in the container a mount really goes.
    pub(super) fn target(&self, written: &str) -> Result<PathBuf, &'static str> {
        let target = self.through_links(&tidy(Path::new(written)));
        let location = &self.configuration.location;
        let dot_git = location.root.join(".git");
        let git_dir = location.git_dir.as_ref().unwrap_or(&dot_git);
        let covers = [
            &location.root,
            git_dir,
            Path::new(HOME),
            Path::new(OWN_FOLDER),
            Path::new("/etc"),
        ];
        let within = [git_dir, &dot_git, Path::new(OWN_FOLDER), Path::new("/proc")];
        if self.result.mounts.len() + self.result.setup.links.len() >= MAX_MOUNTS {
            Err("a project may have 64 mounts")
        } else if target.as_os_str().len() > 4096 {
            Err("its target is longer than a path can be")
        } else if !target.is_absolute()
            || written.contains(['\n', '\r', '\0'])
            || written.trim() != written
        {
            Err("its target is not a plain absolute path")
        } else if covers.iter().any(|kept| kept.starts_with(&target))
            || within.iter().any(|kept| target.starts_with(kept))
        {
            Err("the sandbox needs that place for itself")
        } else if target
            .ancestors()
            .any(|part| part.starts_with(&location.root) && part.is_symlink())
        {
            Err("its target lies behind a link, which a sandbox can point anywhere")
        } else {
            Ok(target)
        }
    }
}
