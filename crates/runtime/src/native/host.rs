//! What this machine gives the user: ids, a cgroup, and user namespaces.

use std::path::{Path, PathBuf};

use cofferdam_wire::native::Ids;
use cofferdam_wire::walls::{Cap, Walls};
use rustix::process::geteuid;

const NEEDED: u32 = 65_536;
const RESTRICTED: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

pub(super) fn ids() -> Ids {
    let uid = geteuid().as_raw();
    let is_whole = |map: String| map.split_whitespace().eq(["0", "0", "4294967295"]);
    if uid == 0 && std::fs::read_to_string("/proc/self/uid_map").is_ok_and(is_whole) {
        return Ids::All;
    }
    let subordinate = || {
        let mappers = [
            which::which("newuidmap").ok()?,
            which::which("newgidmap").ok()?,
        ];
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let name = name_of(uid, &read("/etc/passwd")).or_else(|| std::env::var("USER").ok());
        let owners = [uid.to_string(), name.unwrap_or_default()];
        let first = |path| first_of(&owners, &read(path));
        Some(Ids::Subordinate {
            first_uid: first("/etc/subuid")?,
            first_gid: first("/etc/subgid")?,
            mappers,
        })
    };
    subordinate().unwrap_or(Ids::Own)
}

fn name_of(uid: u32, accounts: &str) -> Option<String> {
    let own = accounts
        .lines()
        .find(|line| line.split(':').nth(2) == Some(&uid.to_string()))?;
    own.split(':').next().map(str::to_owned)
}

/// The start of the owner's first range that is long enough.
fn first_of(owners: &[String], ranges: &str) -> Option<u32> {
    ranges.lines().find_map(|line| {
        let [owner, first, count] = Vec::from_iter(line.trim().split(':'))[..] else {
            return None;
        };
        let fits = owners.iter().any(|it| it == owner) && count.parse::<u32>().ok()? >= NEEDED;
        first.parse().ok().filter(|_| fits)
    })
}

/// The program that gives a command a cgroup, if a service manager is there to ask.
pub(super) fn scope_starter() -> Option<Vec<String>> {
    let (manager, flag) = match geteuid().is_root() {
        true => (PathBuf::from("/run"), "--system"),
        false => (std::env::var_os("XDG_RUNTIME_DIR")?.into(), "--user"),
    };
    let is_there = manager.join("systemd/private").exists()
        && Path::new("/sys/fs/cgroup/cgroup.controllers").exists();
    let program = is_there
        .then(|| which::which("systemd-run").ok())??
        .display()
        .to_string();
    Some(
        [&program, flag, "--scope", "--quiet", "--collect"]
            .map(Into::into)
            .into(),
    )
}

/// The guest reads each back.
pub(super) fn scope_properties(walls: &Walls) -> Vec<String> {
    let most = |cap: Option<Cap>| cap.map(|it| it.most);
    let each = [
        most(walls.memory).map(|bytes| format!("MemoryMax={bytes}")),
        most(walls.memory).map(|_| "MemorySwapMax=0".into()),
        most(walls.processes).map(|count| format!("TasksMax={count}")),
        most(walls.cpus).map(|thousandths| format!("CPUQuota={}%", thousandths.div_ceil(10))),
        // A compiler that is killed for memory must not take the agent along.
        Some("OOMPolicy=continue".into()),
    ];
    each.into_iter()
        .flatten()
        .map(|it| format!("--property={it}"))
        .collect()
}

/// What gives this user a user namespace.
pub(super) fn cure(guest: &Path) -> String {
    cure_by(guest, &|path| {
        std::fs::read_to_string(path)
            .ok()
            .map(|it| it.trim().to_owned())
    })
}

fn cure_by(guest: &Path, setting: &dyn Fn(&str) -> Option<String>) -> String {
    let is = |path: &str, value: &str| setting(path).as_deref() == Some(value);
    if is(RESTRICTED, "1") {
        let pattern = format!("{:?}", guest.with_file_name("guest-*"));
        let profile =
            format!("abi <abi/4.0>, profile cofferdam {pattern} flags=(unconfined) {{ userns, }}");
        return format!(
            "AppArmor keeps user namespaces from programs that it does not know. Allow them for cofferdam, once: \
             echo '{}' | sudo tee /etc/apparmor.d/cofferdam && sudo apparmor_parser -r /etc/apparmor.d/cofferdam",
            profile.replace('\'', r"'\''")
        );
    }
    let closed = [
        ("kernel.unprivileged_userns_clone", 1),
        ("user.max_user_namespaces", 15_000),
    ];
    match closed.into_iter().find(|(name, _)| is(&format!("/proc/sys/{}", name.replace('.', "/")), "0")) {
        Some((name, value)) => format!(
            "they are switched off. Switch them on: echo {name}={value} | sudo tee /etc/sysctl.d/cofferdam.conf && sudo sysctl --system"
        ),
        None => "in a container, let it make user namespaces; otherwise check /etc/subuid and /etc/subgid, or use Docker or Podman".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_counts_if_it_is_the_users_and_long_enough() {
        let owners = ["1000".into(), "dev".into()];
        let ranges = "other:100000:65536\r\n\ndev:200000:1000\r\n1000:300000:65536\r\n";
        assert_eq!(first_of(&owners, ranges), Some(300_000));
        assert_eq!(first_of(&owners, "dev:x:65536\ndev:1"), None);
    }

    #[test]
    fn a_scope_gets_each_limit() {
        let cap = |most| {
            Some(Cap {
                most,
                is_default: false,
            })
        };
        let walls = Walls {
            memory: cap(1 << 30),
            processes: cap(50),
            cpus: cap(505),
            ..Walls::default()
        };
        assert_eq!(
            scope_properties(&walls)
                .join(" ")
                .replace("--property=", ""),
            "MemoryMax=1073741824 MemorySwapMax=0 TasksMax=50 CPUQuota=51% OOMPolicy=continue"
        );
    }

    #[test]
    fn the_cure_fits_the_cause() {
        let guest = Path::new("/home/dev/.cache/cofferdam/guest-0123");
        let with = |path: &str, value: &str| {
            cure_by(guest, &|it| it.ends_with(path).then(|| value.into()))
        };
        let profile = r#"profile cofferdam "/home/dev/.cache/cofferdam/guest-*" flags=(unconfined) { userns, }"#;
        assert!(with(RESTRICTED, "1").contains(profile));
        assert!(with("max_user_namespaces", "0").contains("echo user.max_user_namespaces=15000 |"));
        assert!(!with(RESTRICTED, "0").contains("sudo"));
    }
}
