//! The options that say what a sandbox may use.

use cofferdam_diagnostic::{Diagnose, Failure};
use cofferdam_runtime::Limits;
use cofferdam_sandbox::{Step, When};

/// Starts the image's own Docker engine, and waits up to a minute for it.
const START_DOCKER: &str =
    "command -v dockerd >/dev/null || { echo 'add --toolchain container-runtime' >&2; exit 127; }
rm -f /var/run/docker.pid; dockerd >/var/log/dockerd.log 2>&1 &
for _ in $(seq 300); do docker version >/dev/null 2>&1 && exit; sleep 0.2; done
tail /var/log/dockerd.log >&2; exit 1";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Limits and devices")]
pub(crate) struct LimitOptions {
    /// The most memory, swap included, such as 4g
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<String>,
    /// The most processor time, in cores, such as 1.5
    #[arg(long, value_name = "COUNT", value_parser = cores)]
    cpus: Option<String>,
    /// The most processes and threads [default: 4096]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(8..))]
    pids_limit: Option<u32>,
    /// The size of /dev/shm
    #[arg(long, value_name = "SIZE", value_parser = size)]
    shm_size: Option<String>,
    /// NVIDIA GPUs: all, or device=N
    #[arg(long, value_name = "GPUS")]
    gpus: Option<String>,
    /// A device of the host
    #[arg(long, value_name = "PATH[:TARGET]")]
    device: Vec<String>,
    /// The engine's runtime, such as runsc or sysbox-runc
    #[arg(long, value_name = "NAME")]
    runtime: Option<String>,
    /// Let commands become root with the image's sudo
    #[arg(long)]
    sudo: bool,
    /// Start the image's own Docker engine inside. It needs --runtime sysbox-runc
    #[arg(long)]
    nested_docker: bool,
    /// One more argument for the engine's `run`. It can undo every guard
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    engine_arg: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("--nested-docker needs a runtime in which root is not the host's")]
struct NeedsRuntime;

impl Diagnose for NeedsRuntime {
    fn code(&self) -> &'static str {
        "needs_runtime"
    }

    fn hint(&self) -> String {
        "install Sysbox, and add --runtime sysbox-runc".into()
    }
}

fn size(text: &str) -> Result<String, &'static str> {
    let lower = text.to_ascii_lowercase();
    let number = lower.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = lower[number.len()..].trim_end_matches('b').trim_end_matches('i');
    let valid = cores(number).is_ok() && ["", "k", "m", "g", "t"].contains(&unit);
    valid.then(|| format!("{number}{unit}")).ok_or("write a size such as 512m or 4g")
}

fn cores(text: &str) -> Result<String, &'static str> {
    let plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    (plain && text.parse::<f64>().is_ok_and(|count| count > 0.0))
        .then(|| text.into())
        .ok_or("write a number above 0")
}

impl LimitOptions {
    pub(crate) fn resolve(&self) -> Result<(Limits, Vec<Step>), Failure> {
        let mut limits = Limits {
            memory: self.memory.clone(),
            cpus: self.cpus.clone(),
            processes: self.pids_limit,
            shm_size: self.shm_size.clone(),
            gpus: self.gpus.clone(),
            devices: self.device.clone(),
            runtime: self.runtime.clone(),
            sudo: self.sudo,
            engine_args: self.engine_arg.clone(),
        };
        if !self.nested_docker {
            return Ok((limits, Vec::new()));
        }
        if !self.runtime.as_ref().is_some_and(|runtime| runtime.contains("sysbox")) {
            return Err(NeedsRuntime.into());
        }
        // Sysbox confines these to the container's own user namespace.
        limits.engine_args.push("--cap-add=ALL".into());
        let commands = vec![["/bin/sh", "-c", START_DOCKER].map(Into::into).into()];
        Ok((
            limits,
            vec![Step {
                label: "starting Docker".into(),
                when: When::Start,
                as_root: true,
                optional: false,
                commands,
            }],
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        assert_eq!(["4g", "4G", "4GB", "4GiB"].map(|text| size(text).unwrap()), ["4g"; 4]);
        for text in ["", "g", "0", "-1g", "4x", "1e3", "4 g", "é"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
