//! What a project adds to the user's request. It is known only once the image is, and has been judged by then.

use cofferdam_engine::Limits;
use cofferdam_wire::Furnishing;

use crate::Step;

#[derive(Debug, Default)]
pub struct Additions {
    pub furnishing: Furnishing,
    pub limits: Limits,
    /// Each as `PATH:TARGET[:ro]`.
    pub mounts: Vec<String>,
    pub steps: Vec<Step>,
    /// Each as the host's port, and the one inside.
    pub ports: Vec<(u16, u16)>,
    /// Network rules.
    pub allow: Vec<String>,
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
