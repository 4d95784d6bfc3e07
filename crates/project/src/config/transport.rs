//! An image's name that stands for a file of the host's. A project may name only an archive of its own.

use std::path::{Path, PathBuf};

use cofferdam_diagnostic::Failure;
use cofferdam_git::Hiding;

use super::Location;
use crate::ProjectError;

const ARCHIVES: [&str; 2] = ["docker-archive", "oci-archive"];
/// Podman reads these too. Each can lead to further files.
const OTHERS: [&str; 6] = [
    "containers-storage",
    "dir",
    "oci",
    "ostree",
    "sif",
    "tarball",
];

pub(crate) fn reads_host(name: &str) -> bool {
    name.split_once(':')
        .is_some_and(|(it, _)| ARCHIVES.contains(&it) || OTHERS.contains(&it))
}

/// Gives an archive's `name` the file's real path, which is returned. `folder` is where a relative
/// one starts.
pub(crate) fn confine(
    name: &mut String,
    folder: &Path,
    location: &Location,
    hide: &Hiding,
) -> Result<Option<PathBuf>, Failure> {
    let Some((transport, path)) = name.split_once(':').filter(|_| reads_host(name)) else {
        return Ok(None);
    };
    let hidden = cofferdam_git::hidden_paths(&location.root, hide)?;
    let is_open = |real: &PathBuf| {
        let is_barred = real.ancestors().any(|it| location.bars(it, &hidden));
        // Podman would end the path at a colon.
        let is_plain = real.to_str().is_some_and(|it| !it.contains(':'));
        location.holds(real) && real.is_file() && is_plain && !is_barred
    };
    let real = (folder.join(path).canonicalize().ok())
        .filter(|real| ARCHIVES.contains(&transport) && is_open(real))
        .ok_or_else(|| ProjectError::HostImage(name.clone()))?;
    *name = format!("{transport}:{}", real.display());
    Ok(Some(real))
}
