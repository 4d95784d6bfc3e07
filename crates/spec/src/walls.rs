//! What a sandbox's mounts must look like from inside.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use cofferdam_wire::walls::{MountWall, Spelling};
use unicode_normalization::UnicodeNormalization;

use crate::mount::{Content, Mount, Role};

/// `mounts` are merged. `empty_files` are the sources of the masks over files.
pub fn mount_walls(mounts: &[Mount], empty_files: &[std::path::PathBuf]) -> Vec<MountWall> {
    let binds = mounts.iter().filter(|mount| mount.bind().is_some());
    let binds = BTreeSet::from_iter(binds.map(|mount| mount.target.as_path()));
    let wall = |mount: &Mount| {
        let (read_only, empty) = match &mount.content {
            Content::Hide => (false, true),
            Content::Bind { source, read_only } => (*read_only, empty_files.contains(source)),
            Content::Volume { read_only, .. } | Content::Tmpfs { read_only, .. } => {
                (*read_only, false)
            }
        };
        // Any other mount covers nothing that the sandbox may not have.
        let covers = mount.role == Role::Git || (mount.role == Role::Alias && read_only);
        MountWall {
            target: mount.target.clone(),
            read_only,
            empty,
            inode: None,
            spellings: if covers {
                spellings(&mount.target, &binds)
            } else {
                Vec::new()
            },
        }
    };
    mounts.iter().map(wall).collect()
}

/// Each name on the way that the host's disk looks up is changed in turn.
fn spellings(target: &Path, binds: &BTreeSet<&Path>) -> Vec<Spelling> {
    let is_hosts = |part: &&Path| part.ancestors().skip(1).any(|above| binds.contains(above));
    let mut all = Vec::new();
    for part in target.ancestors().take_while(is_hosts) {
        let below = target.strip_prefix(part).unwrap_or(target);
        for name in other_names(part.file_name().unwrap_or_default()) {
            let changed = part.with_file_name(name);
            let path = changed.join(below).components().collect();
            all.push(Spelling { path, changed });
        }
    }
    all
}

/// A disk that folds one letter's case folds them all, so a few names stand for the many.
fn other_names(name: &OsStr) -> BTreeSet<OsString> {
    let cases = [name.to_ascii_uppercase(), name.to_ascii_lowercase()];
    let wider = name.to_str().into_iter().flat_map(|text| {
        let forms = [text.nfc().collect(), text.nfd().collect()];
        [[text.to_uppercase(), text.to_lowercase()], forms].concat()
    });
    let names = cases.into_iter().chain(wider.map(OsString::from));
    names.filter(|other| other != name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_is_tried_in_each_case_and_form_of_each_name_on_the_hosts_disk() {
        let mounts = [
            Mount::writable(Role::Git, "/state/git", "/main/.git"),
            Mount::writable(Role::Workspace, "/work", "/work"),
            Mount::writable(Role::Git, "/state/empty", "/work/1/\u{e9}/.env"),
            Mount::read_only(Role::User, "/data", "/work/data"),
        ];
        let walls = mount_walls(&mounts, &["/state/empty".into()]);
        let seen = Vec::from_iter(
            walls
                .iter()
                .map(|it| (it.read_only, it.empty, it.spellings.len())),
        );
        let expected = [
            (false, false, 0),
            (false, false, 0),
            (false, true, 3),
            (true, false, 0),
        ];
        assert_eq!(seen, expected);
        let paths = Vec::from_iter(
            walls[2]
                .spellings
                .iter()
                .map(|it| it.path.to_str().unwrap()),
        );
        let expected = [
            "/work/1/\u{e9}/.ENV",
            "/work/1/e\u{301}/.env",
            "/work/1/\u{c9}/.env",
        ];
        assert_eq!(paths, expected);
        assert_eq!(walls[2].spellings[2].changed, Path::new("/work/1/\u{c9}"));
    }
}
