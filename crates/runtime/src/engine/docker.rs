//! The command line that Docker and Podman share.

use std::path::Path;

use cofferdam_spec::{Content, Limits, Mount};
use cofferdam_wire::service::Part;
use cofferdam_wire::{GUEST_PATH, PROXY_VARIABLES, Transport};

use super::container::{Container, OWNER_LABEL};
use super::machine::Machine;
use crate::error::EngineError;
use crate::far;
use crate::kind::Kind;

/// For a client that cannot do without detach keys. Each would have to come as a read of its own.
const UNTYPED_KEYS: &str = "ctrl-^,ctrl-_,ctrl-],ctrl-^,c,o,f,f,e,r,d,a,m,ctrl-_,ctrl-]";

/// The arguments that make it, start it, and stay attached until it ends. On another machine, they
/// only make it.
pub(super) fn run_args(container: &Container<'_>, name: &str) -> Result<Vec<String>, EngineError> {
    let &Container {
        kind,
        machine,
        spec,
        transport,
        ..
    } = container;
    let mut args = match machine.is_remote {
        true => vec![
            "create".into(),
            format!("--label={OWNER_LABEL}={}", far::owner()),
        ],
        false => [vec!["run".into()], attach_flags(kind, machine, transport)].concat(),
    };
    // A copy stays until its work has come back.
    if !container.kept && (!spec.copied || spec.side.is_some()) {
        args.push("--rm".into());
    }
    args.extend(["--no-healthcheck", "--init=false"].map(Into::into));
    if kind == Kind::Podman {
        // The guest writes the account, and would keep one that Podman had made up.
        args.push("--passwd=false".into());
    }
    let mut option = |flag: &str, value: &str| args.extend([flag.to_owned(), value.to_owned()]);
    option("--name", name);
    let side = spec.side.as_ref();
    option("--hostname", side.map_or("cofferdam", |it| &it.hostname));
    option("--pull", "never");
    if !spec.networked {
        option("--network", "none");
    }
    option("--log-driver", "none");
    option("--user", "0:0");
    option("--workdir", "/");
    // With this option, the snap can start no program. The guest sets the same for each command.
    // In the private engine's namespace, a setuid program gives no more than its root has.
    let is_engine = side.is_some_and(|it| it.part == Part::Engine);
    if !spec.limits.sudo && !machine.is_snap && !is_engine {
        option("--security-opt", "no-new-privileges");
    }
    if let Some((path, _)) = &container.filter {
        option("--security-opt", &format!("seccomp={}", exact(path)?));
    }
    if is_engine {
        // The kernel mounts an inner container's /proc only beside one that is wholly in sight.
        let unmasked = match kind {
            Kind::Podman => "unmask=/proc/*",
            _ => "systempaths=unconfined",
        };
        option("--security-opt", unmasked);
        // The engine's profile forbids every mount.
        option("--security-opt", "apparmor=unconfined");
    }
    // The alternative is to relabel the user's files, for good.
    if machine.selinux {
        option("--security-opt", "label=disable");
    }
    if kind == Kind::Podman && machine.rootless {
        option("--userns", "keep-id");
    }
    option("--cap-drop", "ALL");
    for capability in &container.capabilities {
        option("--cap-add", capability);
    }
    for name in PROXY_VARIABLES {
        option("--env", &format!("{name}="));
    }
    for label in &container.labels {
        option("--label", label);
    }
    for mount in container.mounts.iter().filter(|it| spec.is_mounted(it)) {
        let (flag, value) = mount_option(mount, kind)?;
        option(flag, &value);
    }
    option("--entrypoint", GUEST_PATH);
    args.extend(limit_flags(&spec.limits, kind, machine));
    args.push(spec.image.clone());
    match machine.is_remote {
        true => args.extend(far::guest_words(name, &spec.limits)),
        false => args.push(transport.name().into()),
    }
    Ok(args)
}

/// The arguments that start it again, and stay attached until it ends.
pub(super) fn restart_args(
    kind: Kind,
    machine: Machine,
    transport: Transport,
    name: &str,
) -> Vec<String> {
    [
        vec!["start".into(), "--attach".into()],
        attach_flags(kind, machine, transport),
        vec![name.into()],
    ]
    .concat()
}

pub(super) fn attach_flags(kind: Kind, machine: Machine, transport: Transport) -> Vec<String> {
    match (transport, kind) {
        (Transport::Socket, _) => Vec::new(),
        // Podman looks for its detach keys even when stdin is no terminal.
        (Transport::Stdio, Kind::Podman) => {
            let keys = if machine.needs_detach_keys {
                UNTYPED_KEYS
            } else {
                ""
            };
            vec!["--interactive".into(), format!("--detach-keys={keys}")]
        }
        (Transport::Stdio, _) => vec!["--interactive".into()],
    }
}

pub(super) fn mount_option(
    mount: &Mount,
    kind: Kind,
) -> Result<(&'static str, String), EngineError> {
    let target = exact(&mount.target)?;
    let (own, read_only, options): (Vec<String>, _, &[String]) = match &mount.content {
        Content::Bind { source, read_only } => (
            vec!["type=bind".into(), format!("src={}", exact(source)?)],
            *read_only,
            &[],
        ),
        Content::Hide => {
            let mut fields = vec!["type=tmpfs".into(), "tmpfs-mode=0555".into()];
            if kind == Kind::Podman {
                // It would otherwise be filled with a copy of what it hides.
                fields.push("notmpcopyup".into());
            }
            (fields, false, &[])
        }
        Content::Volume {
            name,
            read_only,
            options,
        } => {
            let source = (!name.is_empty()).then(|| format!("src={name}"));
            (
                ["type=volume".into()].into_iter().chain(source).collect(),
                *read_only,
                options,
            )
        }
        // Only this flag takes the kernel's own options.
        Content::Tmpfs { read_only, options }
            if options.iter().any(|it| !it.starts_with("tmpfs-")) =>
        {
            let mode = if *read_only { ",ro" } else { "" };
            return Ok(("--tmpfs", format!("{target}:{}{mode}", options.join(","))));
        }
        Content::Tmpfs { read_only, options } => (vec!["type=tmpfs".into()], *read_only, options),
    };
    let fields = [format!("dst={target}")]
        .into_iter()
        .chain(own)
        .chain(read_only.then(|| "readonly".into()));
    Ok(("--mount", csv_record(fields.chain(options.iter().cloned()))))
}

/// Engines read the value of `--mount` as one CSV record.
fn csv_record(fields: impl Iterator<Item = String>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    // Writing to memory cannot fail.
    let _ = writer.write_record(fields);
    let record = writer.into_inner().unwrap_or_default();
    String::from_utf8_lossy(record.strip_suffix(b"\n").unwrap_or(&record)).into_owned()
}

/// Engines drop a carriage return and trailing space, and so would mount another path.
pub(super) fn exact(path: &Path) -> Result<&str, EngineError> {
    let text = path
        .to_str()
        .filter(|text| !text.contains('\r') && *text == text.trim_end());
    text.ok_or_else(|| EngineError::Unmountable {
        path: path.to_owned(),
    })
}

fn limit_flags(limits: &Limits, kind: Kind, machine: Machine) -> Vec<String> {
    let memory = machine.memory_limit(limits);
    let processes = limits.most_processes().to_string();
    let options = [
        ("pids-limit", Some(&processes)),
        ("memory", memory.as_ref()),
        // Otherwise it gets as much again in swap.
        ("memory-swap", memory.as_ref()),
        ("cpus", limits.cpus.as_ref()),
        ("shm-size", limits.shm_size.as_ref()),
        ("runtime", limits.oci_runtime.as_ref()),
    ];
    let devices = limits.devices.iter().map(|device| ("device", Some(device)));
    let given = options.into_iter().chain(devices);
    let mut flags: Vec<_> = given
        .filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)))
        .collect();
    match (&limits.gpus, kind) {
        // Podman takes GPUs by their Container Device Interface names.
        (Some(gpus), Kind::Podman) => {
            let each = gpus
                .trim_matches('"')
                .trim_start_matches("device=")
                .split(',');
            flags.extend(each.map(|gpu| format!("--device=nvidia.com/gpu={gpu}")));
        }
        (Some(gpus), _) => flags.push(format!("--gpus={gpus}")),
        (None, _) => {}
    }
    [flags, limits.engine_args.clone()].concat()
}

/// Fails for a limit that the engine would drop without refusing it.
pub(super) fn check_enforced(
    kind: Kind,
    limits: &Limits,
    machine: Machine,
) -> Result<(), EngineError> {
    let drops = machine.drops;
    let asked = [
        ("--memory", limits.memory.is_some() && drops.memory),
        ("--cpus", limits.cpus.is_some() && drops.cpus),
        (
            "a cap on processes",
            limits.processes.is_some() && drops.processes,
        ),
    ];
    let dropped = asked.into_iter().find(|(_, is_dropped)| *is_dropped);
    dropped.map_or(Ok(()), |(flag, _)| {
        Err(EngineError::Unenforced { kind, flag })
    })
}

#[cfg(test)]
mod tests {
    use cofferdam_spec::{Role, Spec};
    use cofferdam_store::Folders;

    use super::*;

    fn bind(path: &str) -> Result<String, EngineError> {
        mount_option(&Mount::read_only(Role::User, path, "/t"), Kind::Docker)
            .map(|(_, value)| value)
    }

    #[test]
    fn selinux_and_rootless_podman_each_add_one_option() {
        let spec = Spec {
            side: None,
            linked: false,
            copied: false,
            name: "box".parse().unwrap(),
            image: "image".into(),
            mounts: Vec::new(),
            limits: Limits::default(),
            networked: false,
            transport: Some(Transport::Socket),
            kept: true,
        };
        let args = |kind, rootless, selinux| {
            let machine = Machine {
                rootless,
                selinux,
                ..Machine::default()
            };
            let container =
                Container::new(kind, &spec, &Folders::below("/u".as_ref()), machine).unwrap();
            run_args(&container, "name")
                .unwrap()
                .join(" ")
                .replace(" --passwd=false", "")
        };
        let plain = args(Kind::Docker, true, false);
        let with = |option: &str| plain.replace("--cap-drop", &format!("{option} --cap-drop"));
        assert_eq!(
            args(Kind::Docker, false, true),
            with("--security-opt label=disable")
        );
        assert_eq!(args(Kind::Podman, true, false), with("--userns keep-id"));
        assert_eq!(args(Kind::Podman, false, false), plain);
    }

    #[test]
    fn a_path_cannot_add_a_mount_option() {
        assert_eq!(
            bind("/a b:ü").unwrap(),
            "dst=/t,type=bind,src=/a b:ü,readonly"
        );
        assert_eq!(
            bind("/a\",src=/etc").unwrap(),
            r#"dst=/t,type=bind,"src=/a"",src=/etc",readonly"#
        );
    }

    #[test]
    fn a_path_that_the_engine_would_alter_is_refused() {
        for path in ["/a ", "/a\r\nb"] {
            assert!(
                matches!(bind(path), Err(EngineError::Unmountable { .. })),
                "{path:?}"
            );
        }
    }

    #[test]
    fn processes_are_capped_unasked() {
        assert_eq!(
            limit_flags(&Limits::default(), Kind::Docker, Machine::default()),
            ["--pids-limit=4096"]
        );
    }

    #[test]
    fn each_engine_gets_gpus_in_its_own_words() {
        let limits = Limits {
            gpus: Some("\"device=0,2\"".into()),
            ..Limits::default()
        };
        assert_eq!(
            limit_flags(&limits, Kind::Docker, Machine::default())[1..],
            ["--gpus=\"device=0,2\""]
        );
        assert_eq!(
            limit_flags(&limits, Kind::Podman, Machine::default())[1..],
            ["--device=nvidia.com/gpu=0", "--device=nvidia.com/gpu=2"]
        );
    }
}
