//! What a sandbox may use, beyond its mounts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Enough for a large parallel build, and too few for a fork bomb to hurt the host.
const DEFAULT_PROCESSES: u32 = 4096;
/// Enough to change networks, and little for an agent that nobody watches.
const DEFAULT_LEASE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub memory: Option<String>,
    pub cpus: Option<String>,
    pub processes: Option<u32>,
    pub shm_size: Option<String>,
    pub gpus: Option<String>,
    /// Each as `PATH[:TARGET][:PERMISSIONS]`.
    pub devices: Vec<String>,
    /// What an engine is to run the container with, such as `runsc`.
    pub oci_runtime: Option<String>,
    /// Whether commands may become root.
    pub sudo: bool,
    /// Whether the sandbox has a private engine.
    pub nested_engine: bool,
    /// The user's own flags for an engine, and those granted to a project. Nothing reads them.
    pub engine_args: Vec<String>,
    /// How many seconds a sandbox on another machine outlives its connection.
    pub lease: Option<u64>,
    /// The labels that a cluster's node must have, each as `KEY=VALUE`.
    pub nodes: Vec<String>,
}

impl Limits {
    pub fn lease(&self) -> Duration {
        self.lease.map_or(DEFAULT_LEASE, Duration::from_secs)
    }

    pub fn most_processes(&self) -> u32 {
        self.processes.unwrap_or(DEFAULT_PROCESSES)
    }

    /// Unless a size is given, three quarters of the machine's `total`, which is in bytes.
    pub fn most_memory(&self, total: Option<u64>) -> Option<String> {
        // In whole steps, since the total differs a little from one boot to the next.
        let share = total.map(|total| format!("{}m", ((total / 4 * 3) >> 28).max(1) << 8));
        self.memory.clone().or(share)
    }

    /// Where both name a limit, the user's holds.
    pub fn with_project(self, project: Self) -> Self {
        Self {
            memory: self.memory.or(project.memory),
            cpus: self.cpus.or(project.cpus),
            shm_size: self.shm_size.or(project.shm_size),
            gpus: self.gpus.or(project.gpus),
            oci_runtime: self.oci_runtime.or(project.oci_runtime),
            devices: [self.devices, project.devices].concat(),
            sudo: self.sudo || project.sudo,
            nested_engine: self.nested_engine || project.nested_engine,
            engine_args: [project.engine_args, self.engine_args].concat(),
            ..self
        }
    }
}
