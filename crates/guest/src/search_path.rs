//! Keeps root from running what the user's commands could have planted.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cofferdam_wire::Environment;

use crate::privileges::User;

/// Lists of folders in which code is looked for by name.
const VARIABLES: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

/// Leaves out each folder that `user` could write, make or replace.
pub(crate) fn restrict(env: &mut Environment, user: &User) {
    for name in VARIABLES {
        let Some(list) = env.remove(name) else {
            continue;
        };
        let safe = std::env::split_paths(&list).filter_map(|folder| out_of_reach(&folder, user));
        // An empty list would mean the current folder.
        if let Ok(list) = std::env::join_paths(safe)
            && !list.is_empty()
        {
            env.insert(name.into(), list);
        }
    }
}

/// The real path, so that no link on the way can be turned elsewhere afterwards.
fn out_of_reach(folder: &Path, user: &User) -> Option<PathBuf> {
    let real = folder
        .canonicalize()
        .ok()
        .filter(|_| folder.is_absolute())?;
    let mut on_the_way = folder.ancestors().chain(real.ancestors());
    if on_the_way.any(|part| may_write(user, part)) {
        None
    } else {
        Some(real)
    }
}

fn may_write(
    User {
        account,
        mount_points,
        ..
    }: &User,
    folder: &Path,
) -> bool {
    let Ok(found) = folder.metadata() else {
        return true;
    };
    let is_member = found.gid() == account.gid || account.groups.contains(&found.gid());
    // A root user owns the whole image. Only what is mounted can be told from it.
    let is_owner = match account.uid {
        0 => mount_points.iter().any(|point| point == folder),
        uid => found.uid() == uid,
    };
    is_owner || found.mode() & 0o002 != 0 || (is_member && found.mode() & 0o020 != 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::privileges::Account;

    fn restricted(path: &str, uid: u32, mount_points: &[&str]) -> Option<String> {
        let account = Account {
            name: "agent".into(),
            uid,
            gid: 54321,
            groups: Vec::new(),
        };
        let mount_points = mount_points.iter().map(PathBuf::from).collect();
        let mut env = Environment::from([("PATH".into(), path.into())]);
        restrict(
            &mut env,
            &User {
                account,
                sudo: false,
                mount_points,
            },
        );
        env.remove("PATH").map(|path| path.into_string().unwrap())
    }

    #[test]
    fn root_searches_only_folders_that_the_user_cannot_change() {
        let path = "/tmp:.::src:/not-made-yet:/tmp/../usr/share:/usr/bin";
        assert_eq!(restricted(path, 54321, &[]).unwrap(), "/usr/bin");
        assert_eq!(restricted("/usr/bin:/etc", 0, &["/usr"]).unwrap(), "/etc");
        assert_eq!(restricted("/tmp", 54321, &[]), None);
    }
}
