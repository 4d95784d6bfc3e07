//! Makes any image fit to work in: an account, a home, /tmp, and the commands' variables.

use std::ffi::OsString;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use cofferdam_wire::{Channel, Environment, Setup};

use crate::account::{self, Account, Table, Wanted};
use crate::{network, programs};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What every command starts with.
pub(crate) struct Defaults {
    pub(crate) account: Account,
    pub(crate) sudo: bool,
    pub(crate) env: Environment,
    pub(crate) listeners: network::Listeners,
}

pub(crate) async fn apply(mut setup: Setup, channel: &Channel) -> io::Result<Defaults> {
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let (uid, gid) = identity(&setup)?;
    crate::project::apply(&mut setup, (uid, gid))?;
    let home = setup.home.to_string_lossy();
    let mut account = write_account(&Wanted { uid, gid, home: &home, shell })?;
    account.groups.extend(&setup.groups);
    setup.private_folders.iter().try_for_each(|top| claim_folders(top, &setup, &account))?;
    provide_tmp(&setup)?;

    let mut env = Environment::from([("PATH".into(), DEFAULT_PATH.into()), ("SHELL".into(), shell.into())]);
    env.extend(image_variables());
    for (name, value) in [("HOME", home.as_ref()), ("USER", &account.name), ("LOGNAME", &account.name)] {
        env.insert(name.into(), value.into());
    }
    env.extend(setup.project.env.iter().map(|(name, value)| (name.clone(), value.into())));
    let (listeners, network_env) = network::start(&setup, channel).await?;
    env.extend(network_env);
    env.extend(setup.env);
    setup.links.iter().try_for_each(|(path, program)| programs::link(path, program, &env, &account))?;
    if setup.sudo {
        programs::allow_sudo(&account, &env)?;
    }
    Ok(Defaults { account, sudo: setup.sudo, env, listeners })
}

/// An image may lack /tmp, and the engine may have made it for root alone, to mount something below it.
fn provide_tmp(setup: &Setup) -> io::Result<()> {
    let tmp = Path::new("/tmp");
    if tmp.is_symlink() || setup.mount_points.iter().any(|point| tmp.starts_with(point)) {
        return Ok(());
    }
    fs_err::create_dir_all(tmp)?;
    if fs_err::metadata(tmp)?.mode() & 0o1777 != 0o1777 {
        fs_err::set_permissions(tmp, Permissions::from_mode(0o1777))?;
    }
    Ok(())
}

/// In a user namespace, as under rootless Docker, the host's user has the ids that its files show.
fn identity(setup: &Setup) -> io::Result<(u32, u32)> {
    let map = std::fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    if map.is_empty() || map.split_whitespace().eq(["0", "0", "4294967295"]) {
        return Ok((setup.uid, setup.gid));
    }
    let home = fs_err::metadata(&setup.home)?;
    Ok((home.uid(), home.gid()))
}

/// An image's proxy settings name servers that cannot be reached from here.
fn image_variables() -> impl Iterator<Item = (String, OsString)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .filter(|(name, _)| !cofferdam_wire::PROXY_VARIABLES.contains(&name.as_str()))
}

fn write_account(wanted: &Wanted<'_>) -> io::Result<Account> {
    let read = |path| match fs_err::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        bytes => bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
    };
    let (old_passwd, old_group) = (read("/etc/passwd")?, read("/etc/group")?);
    let (mut passwd, mut group) = (Table::parse(&old_passwd), Table::parse(&old_group));
    let account = account::provide(&mut passwd, &mut group, wanted);
    for (path, old, new) in
        [("/etc/passwd", old_passwd, passwd.render()), ("/etc/group", old_group, group.render())]
    {
        if new != old {
            fs_err::write(path, new)?;
        }
    }
    Ok(account)
}

/// The engine makes the folders above a mount point, as root. Those under `top` should be the user's.
fn claim_folders(top: &Path, setup: &Setup, account: &Account) -> io::Result<()> {
    let above = setup.mount_points.iter().flat_map(|point| point.ancestors().skip(1));
    for folder in above.filter(|folder| folder.starts_with(top) && *folder != top) {
        let in_other_mount =
            setup.mount_points.iter().any(|point| folder.starts_with(point) && !top.starts_with(point));
        if !in_other_mount {
            lchown(folder, Some(account.uid), Some(account.gid))?;
        }
    }
    Ok(())
}
