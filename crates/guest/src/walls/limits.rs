//! Whether the limits are in force, by either version of cgroups.

use std::path::Path;

use cofferdam_wire::walls::{Cap, Walls};

const TOP: &str = "/sys/fs/cgroup";
/// systemd rounds a quota up to a hundredth of a processor.
const ROUNDING: u64 = 10;

type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

struct Groups<'a> {
    read: Read<'a>,
    /// The text of `/proc/self/cgroup`.
    own: String,
}

impl Groups<'_> {
    /// The tightest of what `value` finds in our group and in those above it. An engine mounts
    /// either the whole tree or our part of it, so the top is tried too.
    fn least(&self, controller: &str, value: impl Fn(&Group<'_>) -> Option<u64>) -> Option<u64> {
        let path_in = |wanted: &str| {
            self.own.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
                controllers
                    .split(',')
                    .any(|it| it == wanted)
                    .then_some(path)
            })
        };
        let (top, path) = match path_in(controller) {
            Some(path) => (format!("{TOP}/{controller}"), path),
            None => (TOP.to_owned(), path_in("").unwrap_or("/")),
        };
        let group = |path: &Path| Group {
            read: self.read,
            folder: format!("{top}{}", path.display().to_string().trim_end_matches('/')),
        };
        Path::new(path)
            .ancestors()
            .filter_map(|path| value(&group(path)))
            .min()
    }
}

struct Group<'a> {
    read: Read<'a>,
    folder: String,
}

impl Group<'_> {
    /// `max` and `-1` stand for no limit.
    fn numbers(&self, file: &str) -> Option<Vec<u64>> {
        let text = (self.read)(&format!("{}/{file}", self.folder))?;
        Some(
            text.split_whitespace()
                .map(|it| it.parse().unwrap_or(u64::MAX))
                .collect(),
        )
    }

    fn number(&self, file: &str) -> Option<u64> {
        self.numbers(file)?.first().copied()
    }

    /// With swap, where the kernel counts that.
    fn memory(&self) -> Option<u64> {
        match self.number("memory.max") {
            Some(most) => Some(most.saturating_add(self.number("memory.swap.max").unwrap_or(0))),
            None => (self.number("memory.memsw.limit_in_bytes"))
                .or_else(|| self.number("memory.limit_in_bytes")),
        }
    }

    fn cpus(&self) -> Option<u64> {
        let (quota, period) = match self.numbers("cpu.max").as_deref() {
            Some(&[quota, period]) => (quota, period),
            _ => (
                self.number("cpu.cfs_quota_us")?,
                self.number("cpu.cfs_period_us")?,
            ),
        };
        Some(
            quota
                .checked_mul(1000)?
                .checked_div(period)?
                .saturating_sub(ROUNDING),
        )
    }
}

/// Whether the kernel holds each user of the container to that many. It never holds the machine's root.
pub(super) fn counts_processes(cap: Option<Cap>) -> bool {
    let most = rustix::process::getrlimit(rustix::process::Resource::Nproc).maximum;
    let map = std::fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let has_root = map
        .lines()
        .any(|line| line.split_whitespace().eq(["0", "0", "4294967295"]));
    !has_root && most.zip(cap).is_some_and(|(most, cap)| most <= cap.most)
}

/// Each limit that is not in force, with words that say so.
pub(super) fn unmet(walls: &Walls, read: Read<'_>) -> Vec<(Cap, String)> {
    let own = read("/proc/self/cgroup").unwrap_or_default();
    let groups = Groups { read, own };
    let check = |cap: Option<Cap>, controller, what, value: fn(&Group<'_>) -> Option<u64>| {
        let cap = cap.filter(|cap| {
            groups
                .least(controller, value)
                .is_none_or(|it| it > cap.most)
        })?;
        let default = if cap.is_default { "default " } else { "" };
        Some((cap, format!("the {default}limit on {what} is not in force")))
    };
    let found = [
        check(walls.memory, "memory", "memory", |group| group.memory()),
        check(walls.processes, "pids", "processes", |group| {
            group.number("pids.max")
        }),
        check(walls.cpus, "cpu", "processor time", |group| group.cpus()),
    ];
    found.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limits that are not met, of 1000 bytes, 50 processes and half a processor.
    fn missing(own: &str, files: &[(&str, &str)]) -> Vec<u64> {
        let cap = |most| {
            Some(Cap {
                most,
                is_default: false,
            })
        };
        let walls = Walls {
            memory: cap(1000),
            processes: cap(50),
            cpus: cap(500),
            ..Walls::default()
        };
        let read = |path: &str| match path.strip_prefix("/sys/fs/cgroup/") {
            Some(name) => Some(files.iter().find(|it| it.0 == name)?.1.to_owned()),
            None => Some(own.to_owned()),
        };
        unmet(&walls, &read)
            .iter()
            .map(|(cap, _)| cap.most)
            .collect()
    }

    #[test]
    fn the_second_version_is_read_with_or_without_a_namespace() {
        let met = [
            ("memory.max", "1000\n"),
            ("pids.max", "50\n"),
            ("cpu.max", "50000 100000\n"),
        ];
        assert_eq!(missing("0::/\n", &met), [0; 0]);
        assert_eq!(
            missing("0::/\n", &[&met[..], &[("memory.swap.max", "1")]].concat()),
            [1000]
        );
        let unlimited = [
            ("memory.max", "max\n"),
            ("pids.max", "51\n"),
            ("cpu.max", "max 100000\n"),
        ];
        assert_eq!(missing("0::/\n", &unlimited), [1000, 50, 500]);
        let whole_tree = [
            ("a/b/memory.max", "max"),
            ("a/memory.max", "900"),
            ("c/pids.max", "1"),
        ];
        assert_eq!(missing("0::/a/b\n", &whole_tree), [50, 500]);
    }

    #[test]
    fn the_first_version_is_read_by_controller() {
        let own = "3:pids:/d/1\n2:memory:/d/1\n1:cpu,cpuacct:/d/1\n0::/d/1\n";
        let files = |quota| {
            [
                ("memory/memory.limit_in_bytes", "1000"),
                ("pids/d/1/pids.max", "50"),
                ("cpu/cpu.cfs_quota_us", quota),
                ("cpu/cpu.cfs_period_us", "100000"),
            ]
        };
        assert_eq!(missing(own, &files("50000")), [0; 0]);
        assert_eq!(missing(own, &files("-1")), [500]);
        assert_eq!(missing(own, &[]), [1000, 50, 500]);
    }
}
