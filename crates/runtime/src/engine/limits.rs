//! What a container may use, beyond its mounts.

use serde::{Deserialize, Serialize};

use crate::{Engine, EngineError, Host, Kind};

/// Enough for a large parallel build, and too few for a fork bomb to hurt the host.
const DEFAULT_PROCESSES: u32 = 4096;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub memory: Option<String>,
    pub cpus: Option<String>,
    pub processes: Option<u32>,
    pub shm_size: Option<String>,
    pub gpus: Option<String>,
    /// Each as `PATH[:TARGET][:PERMISSIONS]`.
    pub devices: Vec<String>,
    pub runtime: Option<String>,
    /// Whether commands may become root.
    pub sudo: bool,
    /// Passed on unchecked, after all of ours.
    pub engine_args: Vec<String>,
}

impl Limits {
    /// Whether the runtime is gVisor or Kata, as far as its name tells.
    pub fn has_own_kernel(&self) -> bool {
        self.runtime.iter().any(|name| ["runsc", "gvisor", "kata"].iter().any(|known| name.contains(known)))
    }

    /// Fails for a limit that the engine would drop without refusing it.
    pub fn check_enforced(&self, kind: Kind, host: Host) -> Result<(), EngineError> {
        let asked = [
            ("--memory", self.memory.is_some()),
            ("--cpus", self.cpus.is_some()),
            ("a cap on processes", self.processes.is_some()),
        ];
        let drops_limits = kind == Kind::Podman && !host.root && host.old_cgroups;
        let dropped = asked.into_iter().find(|(_, given)| *given && drops_limits);
        dropped.map_or(Ok(()), |(flag, _)| Err(EngineError::Unenforced { flag }))
    }

    pub(crate) fn most_processes(&self) -> u32 {
        self.processes.unwrap_or(DEFAULT_PROCESSES)
    }

    pub(crate) fn render(&self, kind: Kind) -> Vec<String> {
        let processes = self.most_processes().to_string();
        let gpus = self.gpus.as_ref().map(|gpus| match kind {
            Kind::Docker | Kind::Apple => vec![format!("--gpus={gpus}")],
            // Podman takes GPUs by their Container Device Interface names.
            Kind::Podman => (gpus.trim_matches('"').trim_start_matches("device=").split(','))
                .map(|gpu| format!("--device=nvidia.com/gpu={gpu}"))
                .collect(),
        });
        let options = [
            ("pids-limit", Some(&processes)),
            ("memory", self.memory.as_ref()),
            // Otherwise it gets as much again in swap.
            ("memory-swap", self.memory.as_ref()),
            ("cpus", self.cpus.as_ref()),
            ("shm-size", self.shm_size.as_ref()),
            ("runtime", self.runtime.as_ref()),
        ];
        let devices = self.devices.iter().map(|device| ("device", Some(device)));
        (options.into_iter().chain(devices))
            .filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)))
            .chain(gpus.into_iter().flatten())
            .chain(self.engine_args.iter().cloned())
            .collect()
    }
}

impl Engine {
    /// Lets a missing runtime be reported before minutes are spent on a build.
    pub fn check_runtime(&self, runtime: &str) -> Result<(), EngineError> {
        let known = match self.kind() {
            Kind::Docker => self
                .call(["info", "--format", "{{range $name, $_ := .Runtimes}}{{println $name}}{{end}}"])?
                .lines()
                .any(|name| name == runtime),
            Kind::Podman => match self.call([&format!("--runtime={runtime}"), "info"]) {
                Err(EngineError::Failed { .. }) => false,
                answer => answer.map(|_| true)?,
            },
            // Nothing is built for it, so its own refusal comes soon enough.
            Kind::Apple => true,
        };
        known
            .then_some(())
            .ok_or_else(|| EngineError::UnknownRuntime { kind: self.kind(), name: runtime.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rootless_podman_on_old_cgroups_drops_a_limit() {
        let limits = Limits { cpus: Some("1".into()), ..Limits::default() };
        let holds = |kind, root, old_cgroups| {
            limits.check_enforced(kind, Host { root, old_cgroups, selinux: false }).is_ok()
        };
        assert!(!holds(Kind::Podman, false, true));
        assert!(
            holds(Kind::Podman, true, true)
                && holds(Kind::Podman, false, false)
                && holds(Kind::Docker, false, true)
        );
    }

    #[test]
    fn processes_are_capped_unasked() {
        assert_eq!(Limits::default().render(Kind::Docker), ["--pids-limit=4096"]);
    }

    #[test]
    fn each_engine_gets_gpus_in_its_own_words() {
        let limits = Limits { gpus: Some("\"device=0,2\"".into()), ..Limits::default() };
        assert_eq!(limits.render(Kind::Docker)[1..], ["--gpus=\"device=0,2\""]);
        assert_eq!(
            limits.render(Kind::Podman)[1..],
            ["--device=nvidia.com/gpu=0", "--device=nvidia.com/gpu=2"]
        );
    }
}
