//! Package caches that the sandboxes of one repository share. No tool of the host ever uses them.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cofferdam_git::Repository;
use cofferdam_runtime::Mount;

use crate::container::HOME;
use crate::{Name, Plan, name};

/// Each cache's folder on the host, and its path in the home. One that the user mounts over is left out.
fn places<'a>(plan: &'a Plan, repository: Option<&Repository>) -> impl Iterator<Item = (PathBuf, &'a Path)> {
    let owner = repository.map_or_else(|| Name::of_workspace(&plan.workspace).to_string(), Repository::label);
    let shelf = plan.folders.cache.join("shared").join(owner);
    let free =
        |cache: &&PathBuf| plan.mounts.iter().all(|mount| mount.target() != Path::new(HOME).join(cache));
    // Side by side, since a sandbox could swap a folder that lay in another cache for a link.
    let place =
        move |cache: &'a PathBuf| (shelf.join(name::digest(cache.as_os_str().as_bytes())), cache.as_path());
    plan.worktree.caches.iter().filter(free).map(place)
}

pub(super) fn mounts(plan: &Plan, repository: Option<&Repository>) -> Vec<Mount> {
    let bind = |(source, cache)| Mount::Bind {
        source,
        target: Path::new(HOME).join::<&Path>(cache),
        read_only: false,
    };
    places(plan, repository).map(bind).collect()
}

/// Makes the folders, and their mount points, which the engine would make as root.
pub(super) fn furnish(plan: &Plan, repository: Option<&Repository>, home: &Path) -> io::Result<()> {
    for (source, cache) in places(plan, repository) {
        fs_err::create_dir_all(source)?;
        cofferdam_store::files::force_folder(home, cache)?;
    }
    Ok(())
}
