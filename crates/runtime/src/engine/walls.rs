//! The walls that an engine is told to put up, less those that the user's own flags take down.

use cofferdam_devcontainer::config::{RunArg, split_run_args};
use cofferdam_spec::Spec;
use cofferdam_wire::service::Part;
use cofferdam_wire::walls::{self, Cap, Walls};

use super::container::{Container, has_own_kernel};

/// But for its mounts, which are the same on every runtime.
pub(super) fn of(container: &Container<'_>) -> Walls {
    let &Container { kind, spec, .. } = container;
    let total = container.machine.memory;
    let walls = asked(
        spec,
        &container.capabilities,
        total,
        has_own_kernel(kind, spec),
    );
    let shared = [("net", walls.offline), ("ipc", !gives(spec, "--ipc --pod"))];
    let shared = shared.into_iter().filter(|(_, is_own)| *is_own);
    Walls {
        host_boot: walls::boot_id(),
        host_namespaces: shared
            .filter_map(|(kind, _)| walls::namespace(kind))
            .collect(),
        ..walls
    }
}

/// Whether the user or a grant adds one of these flags.
fn gives(spec: &Spec, flags: &str) -> bool {
    let given = split_run_args(&spec.limits.engine_args);
    (given.iter()).any(|arg| flags.split(' ').any(|flag| flag == arg.flag))
}

pub(crate) fn asked(
    spec: &Spec,
    capabilities: &[&str],
    total: Option<u64>,
    own_kernel: bool,
) -> Walls {
    let (limits, keeps) = (&spec.limits, |flags| !gives(spec, flags));
    let added = split_run_args(&limits.engine_args).into_iter();
    let added = added.filter_map(|RunArg { flag, value }| value.filter(|_| flag == "--cap-add"));
    let added = added.collect::<Vec<_>>().join(",").to_uppercase();
    let added = added.split(',').map(|name| name.trim_start_matches("CAP_"));
    let capabilities = capabilities.iter().copied().chain(added);
    let capabilities = Vec::from_iter(capabilities.filter(|it| !it.is_empty()).map(str::to_owned));
    // To an engine, 0 is no limit.
    let cap = |most: Option<u64>, is_default, flags| {
        let most = most.filter(|most| *most > 0 && keeps(flags) && keeps("--cgroups --runtime"))?;
        Some(Cap { most, is_default })
    };
    Walls {
        offline: !spec.networked && keeps("--network --pod"),
        first_process: keeps("--pid --init --pod"),
        capabilities: Some(capabilities)
            .filter(|names| keeps("--privileged") && names.iter().all(|name| name != "ALL")),
        // The private engine's guest gives up the uid that could write there.
        fixed_kernel: spec.side.as_ref().is_none_or(|it| it.part != Part::Engine)
            && keeps("--privileged --security-opt --systemd --runtime --volume --mount"),
        // A driver's hook mounts its sockets.
        nothing_added: limits.gpus.is_none()
            && limits.devices.is_empty()
            && limits.oci_runtime.is_none()
            && keeps("--privileged --device --gpus --runtime --volume --mount --volumes-from")
            && keeps("--use-api-socket"),
        own_kernel: own_kernel && keeps("--runtime"),
        memory: cap(
            limits.most_memory(total).as_deref().and_then(bytes),
            limits.memory.is_none(),
            "--memory --memory-swap",
        ),
        processes: cap(
            Some(limits.most_processes().into()),
            limits.processes.is_none(),
            "--pids-limit",
        ),
        cpus: cap(
            limits.cpus.as_ref().and_then(|count| scaled(count, 1000)),
            false,
            "--cpus --cpu-quota --cpu-period",
        ),
        ..Walls::default()
    }
}

/// As engines read a size: `512m`, `1.5GB` or `2 GiB`, each in powers of two.
pub(crate) fn bytes(size: &str) -> Option<u64> {
    let size = size.to_lowercase();
    let size = size.trim_end_matches('b').trim_end_matches('i');
    let power = "kmgtp".chars().position(|unit| size.ends_with(unit));
    let number = size.trim_end_matches(char::is_alphabetic);
    scaled(number, 1 << (10 * power.map_or(0, |power| power + 1)))
}

#[allow(clippy::cast_possible_truncation, reason = "it saturates")]
fn scaled(number: &str, unit: u64) -> Option<u64> {
    Some((number.trim().parse::<f64>().ok()? * unit as f64).ceil() as u64)
}

#[cfg(test)]
mod tests {
    use cofferdam_spec::Limits;

    use super::*;

    fn with(flags: &str) -> Walls {
        let spec = Spec {
            side: None,
            linked: false,
            copied: false,
            name: "a".parse().unwrap(),
            image: String::new(),
            mounts: Vec::new(),
            limits: Limits {
                cpus: Some("0.5".into()),
                engine_args: flags.split(' ').map(Into::into).collect(),
                ..Limits::default()
            },
            networked: false,
            transport: None,
            kept: false,
        };
        asked(&spec, &["KILL"], Some(4 << 30), false)
    }

    #[test]
    fn a_flag_lifts_its_own_wall_and_no_other() {
        let but = |change: fn(&mut Walls)| {
            let mut walls = with("");
            change(&mut walls);
            assert_ne!(walls, with(""));
            walls
        };
        let most = |cap: Option<Cap>| cap.map(|it| (it.most, it.is_default));
        let usual = with("--env A=b --label=--privileged");
        assert_eq!(usual, with(""));
        assert_eq!(
            [usual.memory, usual.processes, usual.cpus].map(most),
            [
                Some((3 << 30, true)),
                Some((4096, true)),
                Some((500, false))
            ]
        );
        assert_eq!(with("--net host"), but(|it| it.offline = false));
        assert_eq!(with("--pid=host"), but(|it| it.first_process = false));
        assert_eq!(with("-m1g"), but(|it| it.memory = None));
        assert_eq!(with("--pids-limit -1"), but(|it| it.processes = None));
        assert_eq!(with("--cap-add=all"), but(|it| it.capabilities = None));
        let added = with("--cap-add cap_sys_ptrace,mknod").capabilities;
        assert_eq!(added.unwrap(), ["KILL", "SYS_PTRACE", "MKNOD"]);
    }

    #[test]
    fn a_size_is_read_as_an_engine_reads_it() {
        let sizes = ["64", "64b", "2k", "1.5GB", "2 GiB", "much"].map(bytes);
        let expected = [
            Some(64),
            Some(64),
            Some(2048),
            Some(3 << 29),
            Some(2 << 30),
            None,
        ];
        assert_eq!(sizes, expected);
    }
}
