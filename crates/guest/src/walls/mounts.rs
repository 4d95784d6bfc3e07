//! Whether each mount is there, and does its job under every spelling.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cofferdam_wire::walls::MountWall;
use rustix::fs::{self, AtFlags, CWD, FileType, StatVfsMountFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;

use super::mount_table::MountTable;
use crate::privileges::reading_as;

/// What a path leads to.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Seen {
    /// Its device and inode.
    id: (u64, u64),
    pub(super) kind: FileType,
    has_bytes: bool,
    is_mount: bool,
    pub(super) read_only: bool,
}

pub(super) trait View {
    fn look(&self, path: &Path) -> Result<Seen, Errno>;

    fn names(&self, folder: &Path) -> Vec<OsString>;
}

pub(super) struct Disk<'a> {
    pub(super) table: &'a MountTable,
    pub(super) user: (u32, u32),
}

impl Disk<'_> {
    /// On a network's disk, or in a user namespace, root may see less than the user does.
    fn as_either<T>(&self, read: impl Fn() -> Result<T, Errno>) -> Result<T, Errno> {
        match read() {
            Err(Errno::ACCESS) => reading_as(self.user, read),
            found => found,
        }
    }
}

impl View for Disk<'_> {
    fn look(&self, path: &Path) -> Result<Seen, Errno> {
        self.as_either(|| {
            let found = fs::stat(path)?;
            let asked = fs::statx(CWD, path, AtFlags::empty(), StatxFlags::empty()).ok();
            let root = StatxAttributes::MOUNT_ROOT;
            let (is_mount, read_only) =
                match asked.filter(|it| it.stx_attributes_mask.contains(root)) {
                    Some(it) => {
                        let flags = fs::statvfs(path)?.f_flag;
                        (
                            it.stx_attributes.contains(root),
                            flags.contains(StatVfsMountFlags::RDONLY),
                        )
                    }
                    // gVisor, and Linux before 5.8. The table also lists a mount that another has
                    // covered, so it is only the second choice.
                    None => {
                        let real = path.canonicalize().unwrap_or(path.to_owned());
                        let mut modes = real.ancestors().map(|it| self.table.is_read_only(it));
                        let own = modes.next().flatten();
                        (
                            own.is_some(),
                            own.or_else(|| modes.flatten().next()) == Some(true),
                        )
                    }
                };
            Ok(Seen {
                id: (found.st_dev, found.st_ino),
                kind: FileType::from_raw_mode(found.st_mode),
                has_bytes: found.st_size > 0,
                is_mount,
                read_only,
            })
        })
    }

    fn names(&self, folder: &Path) -> Vec<OsString> {
        let list = || std::fs::read_dir(folder).map_err(|_| Errno::ACCESS);
        let entries = self.as_either(list).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name()).collect()
    }
}

pub(super) fn faults(walls: &[MountWall], view: &impl View) -> Vec<String> {
    // The engine makes the folders on the way to a mount.
    let is_on_the_way = |path: PathBuf| walls.iter().any(|it| it.target.starts_with(&path));
    let is_empty = |target: &Path, seen: Seen| match seen.kind {
        FileType::Directory => view
            .names(target)
            .iter()
            .all(|it| is_on_the_way(target.join(it))),
        _ => !seen.has_bytes,
    };
    let fault = |MountWall {
                     target,
                     read_only,
                     empty,
                     ..
                 }: &MountWall| {
        let what = match view.look(target) {
            // Then no command can reach it either.
            Err(Errno::ACCESS) => return None,
            Ok(seen) if *empty && !(seen.is_mount && is_empty(target, seen)) => "is not hidden",
            Ok(seen) if *read_only && !seen.read_only => "is not read-only",
            Ok(seen) if seen.is_mount => return None,
            _ => "is not mounted",
        };
        Some(format!("{} {what}", target.display()))
    };
    walls.iter().filter_map(fault).collect()
}

/// An engine follows the links that it finds when it mounts, which is after the host has looked.
pub(super) fn swapped(walls: &[MountWall], view: &impl View) -> Vec<String> {
    let is_other = |wall: &&MountWall| {
        (wall.inode).is_some_and(|inode| view.look(&wall.target).is_ok_and(|it| it.id.1 != inode))
    };
    let cause =
        |it: &MountWall| format!("what {} shows was replaced meanwhile", it.target.display());
    walls.iter().filter(is_other).map(cause).collect()
}

/// Older engines make only the top of a mount read-only, and not the disks that are mounted in it.
pub(super) fn below_read_only(walls: &[MountWall], disk: &Disk<'_>) -> Vec<String> {
    let real = |wall: &MountWall| wall.target.canonicalize().ok();
    let tops = Vec::from_iter(walls.iter().filter(|it| it.read_only).filter_map(real));
    let mut causes = Vec::new();
    for top in &tops {
        let mut below = Vec::from_iter(
            disk.table
                .points()
                .filter(|it| it.starts_with(top) && it != top),
        );
        if !below.is_empty() {
            let ours = BTreeSet::from_iter(walls.iter().filter_map(real));
            below.retain(|point| point.ancestors().find(|it| ours.contains(*it)) == Some(top));
        }
        let writable = below
            .into_iter()
            .filter(|it| disk.look(it).is_ok_and(|seen| !seen.read_only));
        causes.extend(
            writable.map(|it| format!("{} is a mount of its own, and not read-only", it.display())),
        );
    }
    causes
}

/// A mount lies on one spelling of its path, and a disk that ignores case answers to others.
pub(super) fn other_spellings(walls: &[MountWall], view: &impl View) -> Vec<String> {
    let fault = |wall: &MountWall| {
        let leak = wall.spellings.iter().find(|other| {
            let (folder, name) = (other.changed.parent(), other.changed.file_name());
            let is_own_file =
                || folder.is_some_and(|it| view.names(it).iter().any(|it| Some(&**it) == name));
            view.look(&other.path).is_ok_and(|seen| {
                let is_same =
                    |wanted: Seen| (seen.id, seen.read_only) == (wanted.id, wanted.read_only);
                !view.look(&wall.target).is_ok_and(is_same) && !is_own_file()
            })
        })?;
        let (other, target) = (leak.path.display(), wall.target.display());
        Some(format!("{other} leads round the mount on {target}"))
    };
    walls.iter().filter_map(fault).collect()
}

#[cfg(test)]
mod tests {
    use cofferdam_wire::walls::Spelling;

    use super::*;

    /// Each path with its inode, and whether its folder lists it.
    struct Fake(&'static [(&'static str, u64, bool)]);

    impl View for Fake {
        fn look(&self, path: &Path) -> Result<Seen, Errno> {
            let found = self.0.iter().find(|it| path == Path::new(it.0));
            Ok(Seen {
                id: (0, found.ok_or(Errno::NOENT)?.1),
                kind: FileType::RegularFile,
                has_bytes: false,
                is_mount: true,
                read_only: false,
            })
        }

        fn names(&self, _: &Path) -> Vec<OsString> {
            let listed = self.0.iter().filter(|it| it.2);
            listed
                .map(|it| Path::new(it.0).file_name().unwrap().into())
                .collect()
        }
    }

    #[test]
    fn another_spelling_is_a_fault_only_if_it_shows_what_the_mask_covers() {
        let walls = [MountWall {
            inode: None,
            target: "/w/.env".into(),
            read_only: false,
            empty: true,
            spellings: vec![Spelling {
                path: "/w/.ENV".into(),
                changed: "/w/.ENV".into(),
            }],
        }];
        let found = |paths| other_spellings(&walls, &Fake(paths)).concat();
        const MASK: (&str, u64, bool) = ("/w/.env", 1, true);
        assert_eq!(found(&[MASK]), "");
        assert_eq!(found(&[MASK, ("/w/.ENV", 1, false)]), "");
        assert_eq!(found(&[MASK, ("/w/.ENV", 2, true)]), "");
        let leak = found(&[MASK, ("/w/.ENV", 2, false)]);
        assert_eq!(leak, "/w/.ENV leads round the mount on /w/.env");
    }
}
