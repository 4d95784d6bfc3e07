//! What becomes of each mount of the host's, in a sandbox that can have none.

use std::path::{Path, PathBuf};

use cofferdam_git::{Hiding, Repository};
use cofferdam_replica::Form;
use cofferdam_replica::protocol::Place;
use cofferdam_spec::{Mount, Role};
use cofferdam_wire::{COPY_FOLDER, CopySetup};
use serde::{Deserialize, Serialize};

/// It is stored, for what must be fetched after a crash.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Layout {
    /// Objects come first, and a folder before what is in it.
    pub(crate) parts: Vec<Part>,
    pub setup: CopySetup,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Worktree {
    pub top: PathBuf,
    pub repository: Option<Repository>,
    pub hiding: Hiding,
    /// The source of the masks over files.
    pub empty_file: PathBuf,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Part {
    pub(crate) source: PathBuf,
    pub(crate) place: Place,
    pub(crate) purpose: Purpose,
    /// Where other mounts lie in it. Those paths never cross as its own.
    pub(crate) holes: Vec<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Purpose {
    /// Both sides edit it, and the host's edit stands.
    Workspace(Worktree),
    /// In the next three, the sandbox's stands.
    Home,
    Git,
    Relay,
    /// Nothing of it comes back.
    Given,
    /// The same for a service, where it also takes the place of what the image has there.
    Bound,
}

impl Layout {
    /// `mounts` are merged, and their sources exist.
    pub fn new(mounts: &[Mount], worktrees: &[Worktree]) -> Self {
        // One at its own path only makes that part read-only.
        let is_view = |it: &&Mount| {
            it.role == Role::View && it.bind().is_some_and(|(source, _)| source != it.target)
        };
        let views = mounts.iter().filter(is_view);
        let views = Vec::from_iter(views.filter_map(|it| Some((&it.target, it.bind()?.0))));
        let is_anchor =
            |it: &Mount| it.role == Role::Git && it.writable_source() == Some(&it.target);
        let mounts = Vec::from_iter(mounts.iter().filter(|it| !is_anchor(it)));
        let mut layout = Self {
            parts: Vec::new(),
            setup: CopySetup::default(),
        };
        layout.setup.folders.push(COPY_FOLDER.into());
        for mount in mounts.iter().filter(|it| it.is_copyable()) {
            let target = &mount.target;
            match (
                views.iter().find(|it| target.starts_with(it.0)),
                mount.bind(),
            ) {
                (Some((view, shown)), _) if *view == target => layout.link(target, shown),
                (None, Some((source, _))) if worktrees.iter().all(|it| it.empty_file != source) => {
                    layout.add(
                        mount,
                        source,
                        holes(mount, mounts.iter().copied()),
                        worktrees,
                    );
                }
                _ => {}
            }
        }
        layout
            .parts
            .sort_by_key(|it| it.place.form != Form::Objects);
        layout
    }

    /// A service gets each bind as it is at the start. `empty_files` are the sources of masks.
    pub fn of_service(mounts: &[Mount], empty_files: &[PathBuf]) -> Self {
        let binds = mounts
            .iter()
            .filter(|it| it.is_copyable())
            .filter_map(|it| Some((it, it.bind()?.0)));
        let is_wanted = |(mount, source): &(&Mount, &Path)| {
            // It would take git's files for its own, and has none of the objects.
            let is_gits = mount.role == Role::Git && mount.target.ends_with(".git");
            !is_gits && !empty_files.iter().any(|it| it == source)
        };
        let part = |(mount, source): (&Mount, &Path)| Part {
            source: source.to_owned(),
            place: Place {
                top: mount.target.clone(),
                form: Form::Files,
            },
            purpose: Purpose::Bound,
            holes: holes(mount, mounts.iter()),
        };
        let parts = Vec::from_iter(binds.filter(is_wanted).map(part));
        let folders = parts
            .iter()
            .filter(|it| it.source.is_dir())
            .map(|it| it.place.top.clone());
        let folders = folders.chain([COPY_FOLDER.into()]).collect();
        Self {
            parts,
            setup: CopySetup {
                folders,
                links: Vec::new(),
            },
        }
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    fn link(&mut self, path: &Path, to: &Path) {
        self.setup.links.push((path.to_owned(), to.to_owned()));
    }

    fn add(&mut self, mount: &Mount, source: &Path, holes: Vec<PathBuf>, worktrees: &[Worktree]) {
        let mut top = mount.target.clone();
        let is_nested = self.setup.folders.iter().any(|it| top.starts_with(it));
        let is_lent = mount.role == Role::Git && top.starts_with(cofferdam_wire::OWN_FOLDER);
        let (purpose, form) = match mount.role {
            // These stay inside, as what git ignores does.
            Role::Cache | Role::Private => return,
            _ if is_lent => (Purpose::Given, Form::Objects),
            _ if mount.writable_source().is_none() || !source.is_dir() => {
                (Purpose::Given, Form::Files)
            }
            Role::Workspace if let Some(it) = worktrees.iter().find(|it| it.top == source) => {
                (Purpose::Workspace(it.clone()), Form::Files)
            }
            Role::Git if source.join("objects").is_dir() => (Purpose::Git, Form::GitDir),
            Role::Relay => (Purpose::Relay, Form::Files),
            Role::Git | Role::Home | Role::Login => (Purpose::Home, Form::Files),
            _ => (Purpose::Given, Form::Files),
        };
        if let Some(first) = self.parts.iter().find(|it| it.source == source)
            && matches!(mount.role, Role::Relay | Role::HostCommand)
        {
            return self.link(&top, &first.place.top.clone());
        } else if !is_nested && source.is_dir() {
            self.setup.folders.push(top.clone());
        } else if !is_nested {
            // The user may not write beside it.
            let name = cofferdam_store::digest(top.as_os_str().as_encoded_bytes(), 12);
            top = Path::new(COPY_FOLDER).join(name);
            self.link(&mount.target, &top);
        }
        self.parts.push(Part {
            source: source.to_owned(),
            place: Place { top, form },
            purpose,
            holes,
        });
    }

    /// The host's folders that a sandbox's files come back to, and that builds may read.
    pub fn workspaces(&self) -> Vec<PathBuf> {
        let own = (self.parts.iter()).filter(|it| matches!(it.purpose, Purpose::Workspace(_)));
        own.map(|it| it.source.clone()).collect()
    }
}

fn holes<'a>(mount: &Mount, all: impl Iterator<Item = &'a Mount>) -> Vec<PathBuf> {
    let below = all.filter_map(|it| it.target.strip_prefix(&mount.target).ok());
    below
        .filter(|it| *it != Path::new(""))
        .map(Path::to_owned)
        .collect()
}
