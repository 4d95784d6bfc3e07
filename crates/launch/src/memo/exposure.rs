//! How open a run leaves its sandbox, so that a wider one can be told from it.

use std::collections::BTreeSet;
use std::fmt::Display;

use cofferdam_broker::Mode;
use serde::{Deserialize, Serialize};

use crate::options::RunOptions;
use crate::settings::Settings;

const WIDER_AND_WIDER: [Mode; 5] = [
    Mode::None,
    Mode::Allowlist,
    Mode::Packages,
    Mode::Public,
    Mode::Direct,
];

/// In the words of the command line.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Exposure {
    mode: Mode,
    opened: BTreeSet<String>,
    closed: BTreeSet<String>,
}

fn each(option: &str, values: impl IntoIterator<Item: Display>) -> Vec<String> {
    values
        .into_iter()
        .map(|value| format!("{option} {value}").trim_end().to_owned())
        .collect()
}

impl Exposure {
    pub(super) fn of(options: &RunOptions, Settings { network, hide, .. }: &Settings) -> Self {
        let (asked, limits) = (&options.network, &options.limits);
        let opened = [
            each("--allow", &asked.allow),
            each("--allow-read", &asked.allow_read),
            each("--secret", asked.secrets.iter().map(|it| &it.name)),
            each("--show", &hide.show),
            each("--mount", &options.mounts),
            each("--repo", options.repositories.iter().map(|it| it.display())),
            each("--mcp", &options.own.servers),
            each("--registry", &options.own.registries),
            each(
                "--dotfile",
                options.own.dotfiles.iter().map(|it| it.display()),
            ),
            each("--relay", &options.bridges.relays),
            each(
                "--host-command",
                options
                    .bridges
                    .host_commands
                    .iter()
                    .filter_map(|it| it.first()),
            ),
            each("--device", &limits.devices),
            each("--engine-arg", &limits.engine_args),
            each("--nested-docker", limits.nested_engine.then_some("")),
            each("--sudo", limits.sudo.then_some("")),
        ];
        let closed = [
            each("--deny", &network.policy.deny),
            each("--hide", &hide.hide),
            each("--runtime", &limits.oci_runtime),
            each("--memory", limits.memory.as_ref().map(|_| "")),
            each("--cpus", limits.cpus.as_ref().map(|_| "")),
            each("--no-sign", options.own.no_sign.then_some("")),
            each("--no-install", options.no_install.then_some("")),
        ];
        Self {
            mode: network.policy.mode,
            opened: opened.into_iter().flatten().collect(),
            closed: closed.into_iter().flatten().collect(),
        }
    }

    pub(super) fn beyond(&self, last: &Self) -> Vec<String> {
        let width = |mode| WIDER_AND_WIDER.iter().position(|it| *it == mode);
        let mode = (width(self.mode) > width(last.mode))
            .then(|| format!("--net {} in place of {}", self.mode, last.mode));
        let was_writable = |it: &&String| {
            it.strip_suffix(":ro")
                .is_some_and(|it| last.opened.contains(it))
        };
        let opened = self
            .opened
            .difference(&last.opened)
            .filter(|it| !was_writable(it))
            .cloned();
        // With no network there is nothing to deny.
        let matters = |it: &&String| self.mode != Mode::None || !it.starts_with("--deny");
        let lifted = last
            .closed
            .difference(&self.closed)
            .filter(matters)
            .map(|it| format!("no {it}"));
        mode.into_iter().chain(opened).chain(lifted).collect()
    }
}
