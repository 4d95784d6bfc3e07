//! Makes the container look as a project's configuration expects: its user, and its paths to the
//! worktree.

use std::io;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::{Path, PathBuf};

use cofferdam_wire::{Link, Setup};

use crate::accounts::{Accounts, Inheritance};

/// Folders that many programs share. Their entries are linked one by one, so what is new in them
/// lasts.
const SHARED_FOLDERS: [&str; 7] = [
    ".cache",
    ".config",
    ".local",
    ".local/bin",
    ".local/lib",
    ".local/share",
    ".local/state",
];

/// Runs before the account is provided, which then finds the project's user under this uid.
pub(super) fn apply(
    setup: &mut Setup,
    owner: (u32, u32),
    accounts: &mut Accounts,
) -> io::Result<()> {
    for volume in &setup.project.volumes {
        hand_over(volume, owner, &setup.mount_points)?;
    }
    for link in &setup.project.links {
        make_link(link, &setup.mount_points)?;
    }
    let Some(wanted) = &setup.project.user else {
        return Ok(());
    };
    let Some(Inheritance { home, groups }) = accounts.take_over(wanted, owner) else {
        return Ok(());
    };
    setup.groups.extend(groups);

    let is_personal = home == Path::new("/root") || home.parent() == Some(Path::new("/home"));
    if is_personal && home.is_dir() && !is_mounted(&home, &setup.mount_points) {
        hand_over(&home, owner, &setup.mount_points)?;
        link_entries(
            &home,
            &setup.home,
            Path::new(""),
            owner,
            &setup.mount_points,
        )?;
        setup.private_folders.push(home);
    }
    Ok(())
}

/// Whether the path's real place is in one of the host's folders, where root must make and own
/// nothing.
fn is_mounted(path: &Path, mount_points: &[PathBuf]) -> bool {
    let real = path.ancestors().find_map(|part| part.canonicalize().ok());
    real.is_none_or(|real| mount_points.iter().any(|point| real.starts_with(point)))
}

/// Gives a tree to the user. Its top goes last, so a tree whose top is the user's needs nothing.
fn hand_over(top: &Path, (uid, gid): (u32, u32), mount_points: &[PathBuf]) -> io::Result<()> {
    let Ok(found) = top.symlink_metadata() else {
        return Ok(());
    };
    if found.uid() == uid || mount_points.iter().any(|point| point == top) {
        return Ok(());
    }
    if found.is_dir() {
        for entry in fs_err::read_dir(top)? {
            let entry = entry?;
            let below = entry.metadata()?;
            if !below.is_dir() || below.dev() == found.dev() {
                hand_over(&entry.path(), (uid, gid), mount_points)?;
            }
        }
    }
    match lchown(top, Some(uid), Some(gid)) {
        Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Ok(()),
        changed => changed,
    }
}

/// Shows what the image's home holds in the sandbox's own, under the names that are free there.
fn link_entries(
    from: &Path,
    to: &Path,
    folder: &Path,
    owner: (u32, u32),
    mount_points: &[PathBuf],
) -> io::Result<()> {
    for entry in fs_err::read_dir(to.join(folder))? {
        let path = entry?.path();
        // Left by an earlier image.
        if path
            .read_link()
            .is_ok_and(|target| target.starts_with(from))
            && !path.exists()
        {
            fs_err::remove_file(path)?;
        }
    }
    for entry in fs_err::read_dir(from.join(folder))? {
        let entry = entry?;
        let name = folder.join(entry.file_name());
        let (path, is_shared) = (
            to.join(&name),
            SHARED_FOLDERS
                .iter()
                .any(|shared| name == Path::new(shared)),
        );
        let is_shared = is_shared && entry.file_type()?.is_dir();
        if path.symlink_metadata().is_err() {
            if is_shared {
                fs_err::create_dir(&path)?
            } else {
                symlink(entry.path(), &path)?
            }
            lchown(&path, Some(owner.0), Some(owner.1))?;
        }
        if is_shared && path.symlink_metadata()?.is_dir() && !mount_points.contains(&path) {
            link_entries(from, to, &name, owner, mount_points)?;
        }
    }
    Ok(())
}

fn make_link(
    Link {
        path,
        target,
        replaces,
    }: &Link,
    mount_points: &[PathBuf],
) -> io::Result<()> {
    let Some(parent) = path.parent() else {
        return Ok(());
    };
    let holds_a_mount = mount_points.iter().any(|point| point.starts_with(path));
    if path.read_link().is_ok_and(|now| now == *target)
        || holds_a_mount
        || is_mounted(parent, mount_points)
    {
        return Ok(());
    }
    fs_err::create_dir_all(parent)?;
    match path.symlink_metadata() {
        Err(_) => {}
        Ok(found) if *replaces && found.is_dir() => fs_err::remove_dir_all(path)?,
        Ok(_) if *replaces => fs_err::remove_file(path)?,
        Ok(_) if std::fs::remove_dir(path).is_ok() => {}
        Ok(_) => return Ok(()),
    }
    fs_err::os::unix::fs::symlink(target, path)
}
