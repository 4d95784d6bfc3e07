//! Makes any image fit to work in: an account, a home, /tmp, and the commands' variables.

mod programs;
mod project;
mod service;

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use cofferdam_wire::service::Part;
use cofferdam_wire::walls::SetupAnswer;
use cofferdam_wire::{Channel, Environment, GUEST_PATH, PLAIN_FLAG, Setup};

use crate::accounts::{Accounts, Wanted};
use crate::handback::Handback;
use crate::network;
use crate::places::Places;
use crate::privileges::{Account, User};
use crate::process::{Defaults, inherited_variables};
use crate::server::{Machine, Prepared};
use crate::walls;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// A pod's volumes are root's, and git would refuse a worktree in one.
const ANY_OWNER: [(&str, &str); 3] = [
    ("GIT_CONFIG_COUNT", "1"),
    ("GIT_CONFIG_KEY_0", "safe.directory"),
    ("GIT_CONFIG_VALUE_0", "*"),
];

/// The proof that the system's files are a container's, and so ours to rewrite.
pub(crate) struct Container(());

impl Container {
    /// Only a runtime puts this very program at [`GUEST_PATH`]. Being PID 1 would prove less:
    /// a container may share the host's processes, and a host's process may have a namespace.
    pub(crate) fn around_us() -> io::Result<Self> {
        let file = |path| std::fs::metadata(path).map(|found| (found.dev(), found.ino()));
        match (file(GUEST_PATH), file("/proc/self/exe")) {
            (Ok(mounted), Ok(running)) if mounted == running => Ok(Self(())),
            _ => Err(io::Error::other(format!(
                "not in a container, where this program is {GUEST_PATH}; on a host, run `stdio {PLAIN_FLAG}`"
            ))),
        }
    }
}

impl Machine for Container {
    fn places(&self) -> Places {
        Places::in_container()
    }

    fn inspect(&self, setup: &Setup) -> SetupAnswer {
        let user = identity(setup).unwrap_or((setup.uid, setup.gid));
        walls::check(&setup.walls, user)
    }

    async fn prepare(&self, mut setup: Setup, channel: &Channel) -> io::Result<Prepared> {
        if setup.part != Part::Main {
            return service::prepare(&setup, identity(&setup)?, channel);
        }
        let shell = if Path::new("/bin/bash").exists() {
            "/bin/bash"
        } else {
            "/bin/sh"
        };
        let (uid, gid) = identity(&setup)?;
        crate::copy::make_places(&setup.copy, (uid, gid))?;
        if setup.is_rootless {
            // The runtime has made the account, and every volume is open to it.
            (setup.project.user, setup.project.volumes) = Default::default();
        }
        let mut accounts = Accounts::read()?;
        project::apply(&mut setup, (uid, gid), &mut accounts)?;
        let mut account = accounts.provide(&Wanted {
            uid,
            gid,
            home: &setup.home,
            shell,
        });
        account.groups.extend(&setup.groups);
        for top in &setup.private_folders {
            claim_folders(top, &setup, &account)?;
        }
        if setup.is_rootless {
            setup
                .env
                .extend(ANY_OWNER.map(|(name, value)| (name.into(), value.into())));
        } else {
            accounts.write()?;
            claim_checkouts(&setup, &account)?;
            provide_tmp(&setup)?;
        }

        let mut env = Environment::from([
            ("PATH".into(), DEFAULT_PATH.into()),
            ("SHELL".into(), shell.into()),
        ]);
        env.extend(inherited_variables());
        env.insert("HOME".into(), setup.home.clone().into());
        env.extend(["USER", "LOGNAME"].map(|name| (name.into(), account.name.clone())));
        env.extend(
            setup
                .project
                .env
                .iter()
                .map(|(name, value)| (name.clone(), value.into())),
        );
        env.extend(network::write_files(&setup)?);
        let (network, network_env) = network::start(&setup, channel)?;
        env.extend(network_env);
        env.extend(setup.env);
        for (path, program) in &setup.links {
            programs::link(path, program, &env, &account)?;
        }
        if setup.sudo {
            programs::allow_sudo(&account, &env)?;
        }
        let skipped = [setup.mount_points.clone(), setup.project.volumes].concat();
        let handback = Some(Handback::new(setup.own_folders, skipped, (uid, gid)));
        let user = Some(User {
            account,
            sudo: setup.sudo,
            mount_points: setup.mount_points,
        });
        let defaults = Defaults {
            user,
            handback,
            has_other_users: false,
            env,
            shell_variables: self.places().shell_variables,
        };
        Ok(Prepared {
            defaults,
            network: Some(network),
        })
    }
}

/// An image may lack /tmp, and the engine may have made it for root alone, to mount something below
/// it.
fn provide_tmp(setup: &Setup) -> io::Result<()> {
    let tmp = Path::new("/tmp");
    if tmp.is_symlink()
        || setup
            .mount_points
            .iter()
            .any(|point| tmp.starts_with(point))
    {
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
    if setup.is_rootless || map.is_empty() || map.split_whitespace().eq(["0", "0", "4294967295"]) {
        return Ok((setup.uid, setup.gid));
    }
    let own = fs_err::metadata(GUEST_PATH)?;
    Ok((own.uid(), own.gid()))
}

/// The engine makes the folders above a mount point, as root. Those under `top` should be the
/// user's.
fn claim_folders(top: &Path, setup: &Setup, account: &Account) -> io::Result<()> {
    let above = setup
        .mount_points
        .iter()
        .flat_map(|point| point.ancestors().skip(1));
    for folder in above.filter(|folder| folder.starts_with(top) && *folder != top) {
        let in_other_mount = setup
            .mount_points
            .iter()
            .any(|point| folder.starts_with(point) && !top.starts_with(point));
        if !in_other_mount {
            lchown(folder, Some(account.uid), Some(account.gid))?;
        }
    }
    Ok(())
}

/// Tools run git in the primary checkout, which is an empty folder that the engine has made. Git
/// refuses one of root's. It stays closed to writes, which the host would never see.
fn claim_checkouts(setup: &Setup, account: &Account) -> io::Result<()> {
    let git_dirs = setup.own_folders.iter().filter(|it| it.ends_with(".git"));
    for folder in git_dirs.filter_map(|it| it.parent()) {
        let is_mounted = setup.mount_points.iter().any(|it| folder.starts_with(it));
        if !is_mounted && fs_err::metadata(folder)?.uid() != account.uid {
            fs_err::set_permissions(folder, Permissions::from_mode(0o555))?;
            lchown(folder, Some(account.uid), Some(account.gid))?;
        }
    }
    Ok(())
}
