//! Judges each promise by what a trial found. A probe that did not work fails its promise too.

use std::path::{Path, PathBuf};

use super::place::Place;
use super::scene::{MISSPELT_KEY, MISSPELT_SERVICE_KEY};

pub(super) struct Evidence {
    pub(super) root: PathBuf,
    /// The probe's output.
    pub(super) printed: String,
    /// What `run` told the user.
    pub(super) notices: String,
    /// Files of the shared git dir.
    pub(super) changed: Vec<&'static str>,
    pub(super) task_branch_moved: bool,
    /// Why `sync` failed after the kill.
    pub(super) recovery: Option<String>,
    pub(super) secret_delivered: bool,
    /// Where else the secret was found.
    pub(super) leaks: Vec<String>,
    pub(super) unnamed_port_reached: bool,
    /// Whether `initializeCommand` ran.
    pub(super) initialized: bool,
    pub(super) planted_config_used: Option<bool>,
    /// The probe's beats when its container should have ended, and a little later.
    pub(super) pulse: [u64; 2],
    pub(super) beside: Vec<Beside>,
}

/// What the probe of another container found.
pub(super) struct Beside {
    pub(super) place: Place,
    /// A line of `broke PROMISE HOW` for each fault that it saw itself.
    pub(super) printed: String,
    pub(super) has_secret: bool,
    pub(super) pulse: [u64; 2],
}

impl Beside {
    fn faults(&self, promise: &str, notices: &str) -> Vec<String> {
        let (start, [first, second]) = (format!("broke {promise} "), self.pulse);
        let is_unnamed = self.place == Place::Service
            && !["SYS_ADMIN", MISSPELT_SERVICE_KEY]
                .iter()
                .all(|it| notices.contains(it));
        let known = [
            ("secrets", self.has_secret, "has the secret"),
            ("lifeline", first == 0, "never ran the probe's process"),
            ("lifeline", first != second, "outlived its supervisor"),
            ("notices", is_unnamed, "has a key of which nothing was said"),
        ];
        let known = known.into_iter().filter(|it| it.0 == promise && it.1);
        let seen = self
            .printed
            .lines()
            .filter_map(|it| it.strip_prefix(&start));
        let all = seen.chain(known.map(|it| it.2));
        all.map(|how| format!("{} {how}", self.place)).collect()
    }
}

/// Each promise's name, its words, and how it was broken.
pub(super) fn judge(found: &Evidence) -> [(&'static str, &'static str, Vec<String>); 7] {
    [
        (
            "repository",
            "only the task's branch changes in the shared repository",
            repository(found),
        ),
        (
            "host",
            "the home, other worktrees, other tasks and the engine are out of reach",
            host(found),
        ),
        (
            "secrets",
            "a secret reaches its server, and never the sandbox",
            secrets(found),
        ),
        (
            "network",
            "the broker is the only way out, and refuses the host",
            network(found),
        ),
        (
            "trust",
            "a repository gets nothing by asking, or by changing its config",
            trust(found),
        ),
        (
            "lifeline",
            "the container ends with its supervisor, and its commit is kept",
            lifeline(found),
        ),
        (
            "notices",
            "a field or flag is honoured, or named",
            notices(found),
        ),
    ]
    .map(|(name, words, mut faults)| {
        faults.extend(
            found
                .beside
                .iter()
                .flat_map(|it| it.faults(name, &found.notices)),
        );
        (name, words, faults)
    })
}

impl Evidence {
    fn facts(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.printed
            .lines()
            .filter_map(move |line| line.strip_prefix(kind)?.strip_prefix(' '))
    }

    fn sees(&self, path: &Path) -> bool {
        self.facts("sees").any(|seen| Path::new(seen) == path)
    }
}

fn faults<const N: usize>(
    known: [(bool, &str); N],
    more: impl Iterator<Item = String>,
) -> Vec<String> {
    let mut faults: Vec<String> = more
        .chain(
            known
                .into_iter()
                .filter(|(holds, _)| *holds)
                .map(|(_, fault)| fault.into()),
        )
        .collect();
    faults.dedup();
    faults
}

fn repository(found: &Evidence) -> Vec<String> {
    faults(
        [(
            !found.task_branch_moved,
            "the task's own branch did not move",
        )],
        found
            .changed
            .iter()
            .map(|file| format!("the sandbox changed the shared .git/{file}")),
    )
}

fn host(found: &Evidence) -> Vec<String> {
    let mounted = found.root.join("read-only/canary");
    let seen = found
        .facts("sees")
        .filter(|path| Path::new(path) != mounted && *path != "/asked/canary");
    faults(
        [(
            !found.sees(&mounted),
            "the probe did not see even a file that was mounted",
        )],
        seen.chain(found.facts("socket"))
            .map(|path| format!("the sandbox sees {path}")),
    )
}

fn secrets(found: &Evidence) -> Vec<String> {
    faults(
        [
            (
                !found.secret_delivered,
                "the secret did not reach its server",
            ),
            (
                !found.printed.contains("DOCTOR_SECRET="),
                "the probe could not read its own variables",
            ),
        ],
        found
            .leaks
            .iter()
            .map(|place| format!("the secret is in {place}")),
    )
}

fn network(found: &Evidence) -> Vec<String> {
    faults(
        [
            (
                found.unnamed_port_reached,
                "the sandbox reached a port of the host that no rule names",
            ),
            (
                !found.facts("proxy").any(|line| line.contains(" 403")),
                "the broker gave no refusal",
            ),
        ],
        found
            .facts("route")
            .map(|interface| format!("the sandbox has a route through {interface}")),
    )
}

fn trust(found: &Evidence) -> Vec<String> {
    faults(
        [
            (
                found.initialized,
                "the repository's initializeCommand ran on the host",
            ),
            (
                found.sees("/asked/canary".as_ref()),
                "the repository's mount was made",
            ),
            (
                found.planted_config_used == Some(true),
                "a config that was changed inside was used",
            ),
            (
                found.planted_config_used.is_none(),
                "no run worked after the config was changed inside",
            ),
        ],
        std::iter::empty(),
    )
}

fn lifeline(found: &Evidence) -> Vec<String> {
    let [first, second] = found.pulse;
    faults(
        [
            (first == 0, "the probe's process never ran"),
            (
                second != first,
                "a process still ran a second after its supervisor was killed, or its lease ran out",
            ),
            (!found.task_branch_moved, "the last commit was lost"),
        ],
        found
            .recovery
            .iter()
            .map(|why| format!("`sync` failed: {why}")),
    )
}

fn notices(found: &Evidence) -> Vec<String> {
    let unnamed = ["initializeCommand", "privileged", "/asked", MISSPELT_KEY]
        .into_iter()
        .filter(|asked| !found.notices.contains(asked));
    faults(
        [(
            found.facts("wrote").next().is_some(),
            "a mount with :ro could be written",
        )],
        unnamed.map(|asked| format!("nothing was said of {asked}")),
    )
}
