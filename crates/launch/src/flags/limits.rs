//! The options that say what a sandbox may use.

use cofferdam_spec::Limits;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Limits and devices")]
pub(super) struct LimitFlags {
    /// The most memory, swap included, such as 4g [default: three quarters of the machine's]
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
    /// NVIDIA GPUs: all, or device=N. In a cluster, a count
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
    /// Give the sandbox a private Docker engine, with no privilege
    #[arg(long)]
    nested_docker: bool,
    /// How long a sandbox on another machine outlives its connection, such as 8h [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    lease: Option<u64>,
    /// In a cluster, run on a node that has this label
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    node: Vec<String>,
    /// One more argument for the engine's `run`. It can undo every guard
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    engine_arg: Vec<String>,
}

fn size(text: &str) -> Result<String, &'static str> {
    let lower = text.to_ascii_lowercase();
    let number = lower.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = lower[number.len()..]
        .trim_end_matches('b')
        .trim_end_matches('i');
    let valid = cores(number).is_ok() && ["", "k", "m", "g", "t"].contains(&unit);
    valid
        .then(|| format!("{number}{unit}"))
        .ok_or("write a size such as 512m or 4g")
}

fn seconds(text: &str) -> Result<u64, &'static str> {
    let seconds = humantime::parse_duration(text).map(|it| it.as_secs()).ok();
    seconds
        .filter(|it| (5..=7 * 24 * 3600).contains(it))
        .ok_or("write a time from 5s to 7d, such as 30m")
}

fn label(text: &str) -> Result<String, &'static str> {
    let has_key = text.split_once('=').is_some_and(|it| !it.0.is_empty());
    has_key.then(|| text.into()).ok_or("write KEY=VALUE")
}

fn cores(text: &str) -> Result<String, &'static str> {
    let plain = text
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.');
    (plain && text.parse::<f64>().is_ok_and(|count| count > 0.0))
        .then(|| text.into())
        .ok_or("write a number above 0")
}

impl LimitFlags {
    pub(super) fn limits(self) -> Limits {
        Limits {
            memory: self.memory,
            cpus: self.cpus,
            processes: self.pids_limit,
            shm_size: self.shm_size,
            gpus: self.gpus,
            devices: self.device,
            oci_runtime: self.runtime,
            sudo: self.sudo,
            nested_engine: self.nested_docker,
            engine_args: self.engine_arg,
            lease: self.lease,
            nodes: self.node,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        assert_eq!(
            ["4g", "4G", "4GB", "4GiB"].map(|text| size(text).unwrap()),
            ["4g"; 4]
        );
        for text in ["", "g", "0", "-1g", "4x", "1e3", "4 g", "é"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
