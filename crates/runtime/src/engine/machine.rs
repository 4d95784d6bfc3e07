//! What an engine says of itself and of the machine that it runs on.

use std::path::Path;

use cofferdam_spec::Limits;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kind::Kind;

/// Podman's remote client takes an empty list of detach keys from this version on.
const EMPTY_KEYS_SINCE: [u32; 2] = [5, 8];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Machine {
    pub(super) rootless: bool,
    pub(super) selinux: bool,
    /// A mounted socket does not reach into a virtual machine.
    pub(super) is_virtual: bool,
    /// It sees none of our files. This is told by its address.
    #[serde(skip)]
    pub(super) is_remote: bool,
    /// Docker from the snap, which AppArmor confines.
    pub(super) is_snap: bool,
    pub(super) needs_detach_keys: bool,
    pub(super) drops: Dropped,
    /// In bytes. `None` leaves a sandbox's memory to the limit of the engine's virtual machine.
    pub(crate) memory: Option<u64>,
}

/// The limits that the engine takes, and does not apply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Dropped {
    pub(super) memory: bool,
    pub(super) cpus: bool,
    pub(super) processes: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Identity {
    Is(Kind, Machine),
    /// Docker's command, with Podman behind its socket.
    DockerOnPodman,
}

impl Dropped {
    fn all_if(is_dropped: bool) -> Self {
        Self {
            memory: is_dropped,
            cpus: is_dropped,
            processes: is_dropped,
        }
    }
}

impl Machine {
    /// For an engine that does not answer, as in a dry run.
    pub(crate) fn assumed(kind: Kind) -> Self {
        let rootless = kind == Kind::Podman && !rustix::process::geteuid().is_root();
        Self {
            rootless,
            selinux: Path::new("/sys/fs/selinux/enforce").exists(),
            is_virtual: !cfg!(target_os = "linux"),
            drops: Dropped::all_if(rootless && Path::new("/sys/fs/cgroup/memory").is_dir()),
            memory: total_memory(kind),
            ..Self::default()
        }
    }

    /// The user's, or else a share of this machine's.
    pub(super) fn memory_limit(&self, limits: &Limits) -> Option<String> {
        let is_flag = |it: &String| it.starts_with("--memory") || it.starts_with("-m");
        let is_open = !limits.engine_args.iter().any(is_flag) && !self.drops.memory;
        limits.most_memory(self.memory.filter(|_| is_open))
    }
}

/// From the JSON of `info` and `version`. `kernel` is our own, if that is Linux.
pub(super) fn identify(info: &Value, version: &Value, kernel: Option<&str>) -> Option<Identity> {
    if let Some(its_kernel) = info["host"]["kernel"].as_str() {
        let host = &info["host"];
        let rootless = host["security"]["rootless"] == true;
        let client = version["Client"]["Version"].as_str()?;
        let client = Vec::from_iter(client.split('.').map_while(|part| part.parse::<u32>().ok()));
        let machine = Machine {
            rootless,
            selinux: host["security"]["selinuxEnabled"] == true,
            is_virtual: kernel != Some(its_kernel),
            is_remote: false,
            is_snap: false,
            needs_detach_keys: host["serviceIsRemote"] == true && client[..] < EMPTY_KEYS_SINCE[..],
            drops: Dropped::all_if(rootless && host["cgroupVersion"] == "v1"),
            memory: kernel.and(host["memTotal"].as_u64()),
        };
        return Some(Identity::Is(Kind::Podman, machine));
    }
    // Without its daemon, Docker's command gives every member with no value.
    let its_kernel = info["KernelVersion"].as_str().filter(|it| !it.is_empty())?;
    let mut components = items(&version["Server"]["Components"]);
    if components.any(|component| component["Name"] == "Podman Engine") {
        return Some(Identity::DockerOnPodman);
    }
    let has = |option: &str| items(&info["SecurityOptions"]).any(|it| it == option);
    let root_folder = info["DockerRootDir"].as_str().unwrap_or_default();
    let system = info["OperatingSystem"].as_str().unwrap_or_default();
    let machine = Machine {
        rootless: has("name=rootless"),
        selinux: has("name=selinux"),
        // Under WSL, Docker Desktop shares the kernel.
        is_virtual: kernel != Some(its_kernel) || system.starts_with("Docker Desktop"),
        is_remote: false,
        is_snap: root_folder.starts_with("/var/snap/") || system.starts_with("Ubuntu Core"),
        needs_detach_keys: false,
        drops: Dropped {
            memory: info["MemoryLimit"] == false,
            cpus: info["CpuCfsQuota"] == false,
            processes: info["PidsLimit"] == false,
        },
        memory: kernel.and(info["MemTotal"].as_u64()),
    };
    Some(Identity::Is(Kind::Docker, machine))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn own_kernel() -> Option<String> {
    let release = || rustix::system::uname().release().to_string_lossy().into();
    cfg!(target_os = "linux").then(release)
}

#[cfg(target_os = "linux")]
fn total_memory(_: Kind) -> Option<u64> {
    let found = rustix::system::sysinfo();
    found.totalram.checked_mul(found.mem_unit.into())
}

/// Apple's engine gives each container a virtual machine, which has 1 GiB unless it is told more.
#[cfg(not(target_os = "linux"))]
fn total_memory(kind: Kind) -> Option<u64> {
    if kind != Kind::Apple {
        return None;
    }
    let mut sysctl = std::process::Command::new("/usr/sbin/sysctl");
    sysctl.args(["-n", "hw.memsize"]);
    let asked = cofferdam_store::child::Child::new(sysctl, super::cli::PROBE_DEADLINE).run();
    str::from_utf8(&asked.ok()?.stdout)
        .ok()?
        .trim()
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn docker(changes: Value) -> Option<Identity> {
        let mut info = json!({
            "KernelVersion": "6.1.0", "OperatingSystem": "Debian GNU/Linux 12 (bookworm)",
            "DockerRootDir": "/var/lib/docker", "SecurityOptions": ["name=seccomp,profile=builtin"],
            "MemoryLimit": true, "CpuCfsQuota": true, "PidsLimit": true,
        });
        for (name, value) in changes.as_object().unwrap() {
            info[name] = value.clone();
        }
        identify(&info, &Value::Null, Some("6.1.0"))
    }

    #[test]
    fn docker_tells_a_virtual_machine_the_snap_and_a_missing_controller() {
        let with = |change: fn(&mut Machine)| {
            let mut machine = Machine::default();
            change(&mut machine);
            Some(Identity::Is(Kind::Docker, machine))
        };
        for (answer, expected) in [
            (json!({}), with(|_| {})),
            (json!({"KernelVersion": ""}), None),
            (
                json!({"KernelVersion": "6.10.14-linuxkit"}),
                with(|it| it.is_virtual = true),
            ),
            (
                json!({"OperatingSystem": "Docker Desktop"}),
                with(|it| it.is_virtual = true),
            ),
            (
                json!({"OperatingSystem": "Ubuntu Core 24"}),
                with(|it| it.is_snap = true),
            ),
            (
                json!({"CpuCfsQuota": false}),
                with(|it| it.drops.cpus = true),
            ),
        ] {
            assert_eq!(docker(answer.clone()), expected, "{answer}");
        }
    }

    #[test]
    fn only_an_old_remote_podman_needs_detach_keys() {
        let needs = |remote, client| {
            let info = json!({"host": {"kernel": "6.1.0", "serviceIsRemote": remote}});
            match identify(&info, &json!({"Client": {"Version": client}}), None) {
                Some(Identity::Is(Kind::Podman, machine)) => machine.needs_detach_keys,
                other => panic!("{other:?}"),
            }
        };
        assert!(needs(true, "4.9.4") && needs(true, "5.7.1"));
        assert!(!needs(true, "5.8.0") && !needs(true, "5.10.0-dev") && !needs(false, "4.9.4"));
    }
}
