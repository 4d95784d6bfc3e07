//! Hard links to the host's objects, so that a gc on the host takes nothing that the sandbox builds
//! on.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cofferdam_store::files;

use crate::disk::Stamp;
use crate::refs::names::is_hex;
use crate::repo::repository::Repository;
use crate::state::checkout::Checkout;

pub(crate) struct Pin {
    objects: PathBuf,
    path: PathBuf,
    /// Each folder as of its last visit.
    visited: HashMap<PathBuf, Stamp>,
}

/// In `folder` if links can reach it from the repository, and otherwise beside the objects.
pub(crate) fn place(repository: &Repository, folder: &Path, sandbox: &str) -> PathBuf {
    let device = |path: &Path| {
        path.ancestors()
            .find_map(|above| above.metadata().ok())
            .map(|found| found.dev())
    };
    if device(folder) == device(&repository.common_dir.join("objects")) {
        folder.join("pin")
    } else {
        repository
            .common_dir
            .join(format!("cofferdam-pin-{sandbox}"))
    }
}

/// What goes at the end of a run. Loose objects are many and small, so their links stay for the
/// next run, unless they lie in the user's repository.
pub(crate) fn spent(checkout: &Checkout) -> PathBuf {
    if checkout.pin.starts_with(&checkout.folder) {
        checkout.pin.join("pack")
    } else {
        checkout.pin.clone()
    }
}

impl Pin {
    pub(crate) fn new(repository: &Repository, path: PathBuf) -> Self {
        Self {
            objects: repository.common_dir.join("objects"),
            path,
            visited: HashMap::new(),
        }
    }

    /// Links the objects that are new.
    pub(crate) fn extend(&mut self) -> io::Result<()> {
        self.visit(names_in(&self.objects, is_object_folder), false)
    }

    /// Also lets go of those that the host no longer has.
    pub(crate) fn renew(&mut self) -> io::Result<()> {
        self.visit(
            &names_in(&self.objects, is_object_folder) | &names_in(&self.path, is_object_folder),
            true,
        )
    }

    /// Git packs an object before it deletes it, and `pack` sorts last.
    fn visit(&mut self, folders: BTreeSet<String>, release: bool) -> io::Result<()> {
        for folder in folders {
            let (from, to) = (self.objects.join(&folder), self.path.join(&folder));
            let stamp = from.metadata().ok().as_ref().and_then(Stamp::settled);
            if stamp.is_some() && self.visited.get(&from) == stamp.as_ref() {
                continue;
            }
            let (hosts, ours) = (names_in(&from, is_object), names_in(&to, is_object));
            if ours.is_empty() {
                fs_err::create_dir_all(&to)?;
            }
            for name in hosts.difference(&ours) {
                files::optional(fs_err::hard_link(from.join(name), to.join(name)))?;
            }
            for name in ours.difference(&hosts).filter(|_| release) {
                fs_err::remove_file(to.join(name))?;
            }
            self.visited.extend(stamp.map(|stamp| (from, stamp)));
        }
        Ok(())
    }
}

fn names_in(folder: &Path, wanted: fn(&str) -> bool) -> BTreeSet<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| wanted(name))
        .collect()
}

fn is_object_folder(name: &str) -> bool {
    name == "pack" || (name.len() == 2 && is_hex(name))
}

fn is_object(name: &str) -> bool {
    is_hex(name)
        || (!name.starts_with('.')
            && [".pack", ".idx", ".promisor"]
                .iter()
                .any(|kind| name.ends_with(kind)))
}
