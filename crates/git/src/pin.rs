//! Hard links to the host's objects, so that a gc on the host takes nothing that the sandbox builds on.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::names::is_hex;
use crate::{Repository, files};

/// A folder that changed within this time may change again and keep its timestamp.
const SETTLING: Duration = Duration::from_secs(2);

pub(crate) struct Pin {
    objects: PathBuf,
    path: PathBuf,
    /// When each folder had last changed, as of its last visit.
    visited: HashMap<PathBuf, SystemTime>,
}

/// In `folder` if links can reach it from the repository, and otherwise beside the objects.
pub(crate) fn place(repository: &Repository, folder: &Path, sandbox: &str) -> PathBuf {
    let device =
        |path: &Path| path.ancestors().find_map(|above| above.metadata().ok()).map(|found| found.dev());
    if device(folder) == device(&repository.common_dir.join("objects")) {
        folder.join("pin")
    } else {
        repository.common_dir.join(format!("cofferdam-pin-{sandbox}"))
    }
}

impl Pin {
    pub(crate) fn new(repository: &Repository, path: PathBuf) -> Self {
        Self { objects: repository.common_dir.join("objects"), path, visited: HashMap::new() }
    }

    /// Links the objects that are new.
    pub(crate) fn extend(&mut self) -> io::Result<()> {
        let loose = files::children(&self.objects)
            .filter_map(|folder| folder.file_name()?.to_str().map(str::to_owned));
        for name in loose.filter(|name| name.len() == 2 && is_hex(name)).chain(["pack".into()]) {
            let (from, to) = (self.objects.join(&name), self.path.join(&name));
            let Ok(changed) = from.metadata().and_then(|found| found.modified()) else { continue };
            if self.visited.get(&from) == Some(&changed) {
                continue;
            }
            fs_err::create_dir_all(&to)?;
            for file in files::children(&from) {
                let Some(name) =
                    file.file_name().and_then(|name| name.to_str()).filter(|name| is_object(name))
                else {
                    continue;
                };
                match fs_err::hard_link(&file, to.join(name)) {
                    Err(error)
                        if matches!(error.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound) => {
                    }
                    linked => linked?,
                }
            }
            if changed.elapsed().is_ok_and(|age| age > SETTLING) {
                self.visited.insert(from, changed);
            }
        }
        Ok(())
    }
}

fn is_object(name: &str) -> bool {
    is_hex(name)
        || (!name.starts_with('.') && [".pack", ".idx", ".promisor"].iter().any(|kind| name.ends_with(kind)))
}
