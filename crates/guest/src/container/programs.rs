//! Makes the image's programs answer to other paths, and lets `sudo` work.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use cofferdam_wire::Environment;

use crate::accounts;
use crate::privileges::Account;

fn find(program: &str, env: &Environment) -> io::Result<PathBuf> {
    let folders = env.get("PATH").into_iter().flat_map(std::env::split_paths);
    (folders
        .map(|folder| folder.join(program))
        .find(|path| path.is_file()))
    .ok_or_else(|| io::Error::other(format!("the image has no program `{program}`")))
}

/// A program that is at `path` already stays.
pub(super) fn link(
    path: &Path,
    program: &str,
    env: &Environment,
    account: &Account,
) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    let target = find(program, env)?;
    let missing: Vec<&Path> = path
        .ancestors()
        .skip(1)
        .take_while(|folder| !folder.exists())
        .collect();
    for folder in missing.into_iter().rev() {
        fs_err::create_dir(folder)?;
        lchown(folder, Some(account.uid), Some(account.gid))?;
    }
    // A dangling link, if anything. Should it stay, the next line says so.
    let _ = std::fs::remove_file(path);
    fs_err::os::unix::fs::symlink(target, path)
}

pub(super) fn allow_sudo(account: &Account, env: &Environment) -> io::Result<()> {
    const RULES: &str = "/etc/sudoers.d/cofferdam";
    find("sudo", env).map_err(|error| io::Error::other(format!("{error}, which --sudo needs")))?;
    // The proxy's variables must reach root's commands, and the host name has no address.
    let rules = format!(
        "Defaults !env_reset, always_set_home, !fqdn\n#{} ALL=(ALL:ALL) NOPASSWD: ALL\n",
        account.uid
    );
    fs_err::create_dir_all("/etc/sudoers.d")?;
    fs_err::write(RULES, rules)?;
    fs_err::set_permissions(RULES, Permissions::from_mode(0o440))?;
    accounts::add_to_shadow(account)
}
