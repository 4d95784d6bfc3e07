//! What a project adds to the user's request. It is known only once the image is, and has been judged by then.

use cofferdam_runtime::Limits;
use cofferdam_wire::ProjectSetup;

use crate::Step;

pub(super) struct Rendered {
    pub(super) setup: ProjectSetup,
    pub(super) limits: Limits,
    pub(super) mounts: Vec<String>,
    pub(super) steps: Vec<Step>,
    pub(super) ports: Vec<(u16, u16)>,
    pub(super) allow: Vec<String>,
}

impl From<crate::Additions> for Rendered {
    fn from(
        crate::Additions { setup, limits: given, mounts: asked, steps, ports, allow }: crate::Additions,
    ) -> Self {
        use cofferdam_devcontainer::config::{Mount, MountKind};
        use cofferdam_spec::Content;
        let cofferdam_spec::Limits {
            memory,
            cpus,
            shm_size,
            gpus,
            devices,
            oci_runtime: runtime,
            sudo,
            engine_args,
            ..
        } = given;
        let mut limits =
            Limits { memory, cpus, processes: None, shm_size, gpus, devices, runtime, sudo, engine_args };
        let mut mounts = Vec::new();
        for mount in asked {
            let target = mount.target.display().to_string();
            let (kind, source, read_only, options) = match mount.content {
                Content::Bind { source, read_only } => {
                    mounts.push(format!(
                        "{}:{target}:{}",
                        source.display(),
                        if read_only { "ro" } else { "rw" }
                    ));
                    continue;
                }
                Content::Tmpfs { options, .. }
                    if options.iter().any(|option| !option.starts_with("tmpfs-")) =>
                {
                    limits.engine_args.push(format!("--tmpfs={target}:{}", options.join(",")));
                    continue;
                }
                Content::Tmpfs { read_only, options } => {
                    (MountKind::Tmpfs, String::new(), read_only, options)
                }
                Content::Volume { name, read_only, options } => (MountKind::Volume, name, read_only, options),
                Content::Hide => continue,
            };
            limits
                .engine_args
                .push(format!("--mount={}", Mount { kind, source, target, read_only, options }));
        }
        Self { setup, limits, mounts, steps, ports, allow }
    }
}

/// Where both name a limit, the user's holds.
pub(super) fn merge_limits(user: Limits, project: Limits) -> Limits {
    Limits {
        memory: user.memory.or(project.memory),
        cpus: user.cpus.or(project.cpus),
        shm_size: user.shm_size.or(project.shm_size),
        gpus: user.gpus.or(project.gpus),
        runtime: user.runtime.or(project.runtime),
        devices: [user.devices, project.devices].concat(),
        sudo: user.sudo || project.sudo,
        engine_args: [project.engine_args, user.engine_args].concat(),
        ..user
    }
}
