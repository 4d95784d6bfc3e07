//! From the merged metadata to what a sandbox gets. Each request goes past the judge here.

pub(crate) mod engine;
mod mounts;
mod primary;
mod run_args;
mod services;
mod steps;
mod wiring;

use std::cell::Cell;
use std::path::PathBuf;

use cofferdam_broker::Rule;
use cofferdam_devcontainer::config::{
    Allowance, Entry, Merged, Metadata, Port, Sourced, expand_container_env, host_variables,
};
use cofferdam_spec::Additions;
use cofferdam_trust::{Judge, Privilege, Request};
use cofferdam_wire::Link;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::compose::Compose;
use crate::config::{Choices, Configuration};

/// Properties of a configuration that only an editor acts on.
const NOT_OURS: [&str; 4] = [
    "secrets",
    "portsAttributes",
    "otherPortsAttributes",
    "devPort",
];

/// The broker's own. A project that set them would only cut itself off.
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

#[derive(Debug, Default)]
pub struct Environment {
    pub additions: Additions,
    pub withheld: Vec<Request>,
    /// What was asked for and has no effect.
    pub unsupported: Vec<String>,
    /// Whether it gets a private engine, which none of its Features installs.
    pub(crate) lacks_engine: bool,
}

/// Of all that `${containerEnv:…}` puts in.
const MAX_INSERTED: usize = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct ImageFacts<'a> {
    pub(crate) user: &'a str,
    /// Each as `NAME=VALUE`.
    pub(crate) env: &'a [String],
}

struct Decision<'a, 'j> {
    configuration: &'a Configuration,
    compose: Option<(&'a Compose, &'a Choices)>,
    merged: Merged<'a>,
    judge: &'a mut Judge<'j>,
    host: &'a dyn Fn(&str) -> Option<String>,
    /// `--user` of `runArgs`.
    user: Option<String>,
    /// Where the lifecycle commands run.
    folder: PathBuf,
    /// The other paths to the worktree, whether mounts or links.
    places: Vec<Link>,
    env: IndexMap<String, String>,
    result: Additions,
    unsupported: Vec<String>,
    /// How many bytes of the project's scripts have been read.
    script_bytes: Cell<usize>,
}

/// `labels` are the entries of the image's label, without the configuration's own.
pub(crate) fn decide(
    configuration: &Configuration,
    compose: Option<(&Compose, &Choices)>,
    labels: &[Value],
    image: &ImageFacts<'_>,
    judge: &mut Judge<'_>,
    host: &dyn Fn(&str) -> Option<String>,
) -> Environment {
    let (mut entries, mut unreadable) = (Vec::new(), Vec::new());
    let mut allowance = Allowance::default();
    for label in labels {
        let origin = label["id"]
            .as_str()
            .map_or("the base image's label".into(), |id| {
                format!("Feature {id:.200}")
            });
        if let Err(why) = allowance.take(label) {
            unreadable.push(format!("the metadata from {origin} on is left out: {why}"));
            break;
        }
        match Metadata::deserialize(label) {
            Ok(metadata) => entries.push(Entry { origin, metadata }),
            Err(why) => unreadable.push(format!("the metadata of {origin} is left out: {why}")),
        }
    }
    let engines = engine::take_over(&mut entries);
    entries.push(Entry {
        origin: configuration.origin(),
        metadata: configuration.config.metadata.clone(),
    });
    let (merged, result) = (Merged(&entries), Additions::default());
    let mut decision = Decision {
        configuration,
        compose,
        merged,
        judge,
        host,
        user: None,
        folder: configuration.location.folder.clone(),
        places: Vec::new(),
        env: IndexMap::new(),
        result,
        unsupported: Vec::new(),
        script_bytes: Cell::default(),
    };
    for (origin, _) in &engines {
        decision.engine(origin);
    }
    decision.primary_views();
    decision.workspace();
    decision.primary();
    for Sourced { origin, value } in merged.mounts() {
        decision.mount(value, origin);
    }
    decision.privileges();
    for (name, Sourced { origin, value }) in merged.container_env() {
        let value = decision.text(&format!("containerEnv.{name}"), value, origin);
        decision.env.insert(name.to_owned(), value);
    }
    decision.run_args();
    decision.remote_env(image);
    decision.services();
    decision.ports();
    let runs_as_root = decision.users(image);
    decision.steps(runs_as_root);
    decision.await_services();
    decision.rest();
    decision.unsupported.append(&mut unreadable);
    Environment {
        lacks_engine: decision.result.limits.nested_engine && !engines.iter().any(|it| it.1),
        additions: decision.result,
        withheld: Vec::new(),
        unsupported: decision.unsupported,
    }
}

impl Decision<'_, '_> {
    /// Expands a value. The host's variables in it read as unset, unless this very use of them is
    /// granted.
    fn text(&mut self, place: &str, written: &str, origin: &str) -> String {
        let reads_host = !host_variables(written).is_empty();
        if reads_host
            && self.judge.ask(
                Privilege::HostVariable,
                &format!("{place}={written}"),
                origin,
            )
        {
            return self.granted_text(written);
        }
        self.configuration.variables.expand(written)
    }

    fn granted_text(&self, written: &str) -> String {
        self.configuration.variables.expand_with(written, self.host)
    }

    /// What was asked for may well fail without it, and the run is then to go on.
    fn is_anything_withheld(&self) -> bool {
        let matters = |it: &Request| !matches!(it.kind, Privilege::HostPort | Privilege::Build);
        self.judge
            .requests
            .iter()
            .any(|it| !it.granted && matters(it))
    }

    fn unsupported(&mut self, what: &str, origin: &str, why: &str) {
        self.unsupported
            .push(format!("{what} ({origin}) has no effect: {why}"));
    }

    /// Returns whether the container's own user, who runs the entrypoints, is root.
    fn users(&mut self, image: &ImageFacts<'_>) -> bool {
        let (merged, origin) = (self.merged, self.configuration.origin());
        let container = merged
            .container_user()
            .map(|user| self.text("containerUser", user, &origin));
        let container = self
            .user
            .clone()
            .or(container)
            .filter(|user| !user.is_empty());
        let container = container.as_deref().unwrap_or(image.user);
        let remote = merged
            .remote_user()
            .map(|user| self.text("remoteUser", user, &origin));
        let name = |user: &str| {
            user.split(':')
                .next()
                .filter(|name| !name.is_empty())
                .map(str::to_owned)
        };
        let container = name(container).unwrap_or("root".into());
        if self.configuration.is_present() || remote.is_some() {
            self.result.setup.user = remote.as_deref().and_then(name).or(Some(container.clone()));
        }
        matches!(container.as_str(), "root" | "0")
    }

    fn privileges(&mut self) {
        for Sourced { origin, value } in self.merged.privileges() {
            self.flag(&value, origin);
        }
        for Sourced {
            origin,
            value: (name, value),
        } in self.merged.all(|metadata| &metadata.host_requirements)
        {
            if name != "gpu" || !(value.is_boolean() || value.is_object()) {
                self.unsupported(
                    &format!("hostRequirements.{name}"),
                    origin,
                    "the host is not checked",
                );
            }
        }
        for Sourced {
            origin,
            value: settings,
        } in self.merged.settings()
        {
            self.result.limits.sudo |= settings.sudo
                && self
                    .judge
                    .ask(Privilege::Sudo, "customizations.cofferdam.sudo", origin);
            for rule in &settings.allow {
                if let Err(why) = rule.parse::<Rule>() {
                    self.unsupported(
                        "a rule of customizations.cofferdam.allow",
                        origin,
                        &why.to_string(),
                    );
                } else if self.judge.ask(Privilege::Network, rule, origin) {
                    self.result.allow.push(rule.clone());
                }
            }
        }
    }

    fn remote_env(&mut self, image: &ImageFacts<'_>) {
        let container = self.env.clone();
        let inherited = |name: &str| {
            image
                .env
                .iter()
                .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        let usual = |name: &str| {
            (name == "PATH")
                .then_some("/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
        };
        let spent = Cell::new(0_usize);
        let lookup = |name: &str| {
            let own = container.get(name).map(String::as_str);
            let value = own.or_else(|| inherited(name).or(usual(name)))?;
            spent.set(spent.get().saturating_add(value.len()));
            (spent.get() <= MAX_INSERTED).then(|| value.to_owned())
        };
        for (name, Sourced { origin, value }) in self.merged.remote_env() {
            if let Some(value) = value {
                let value = self.text(&format!("remoteEnv.{name}"), value, origin);
                let (before, value) = (spent.get(), expand_container_env(&value, &lookup));
                if spent.get() > before.max(MAX_INSERTED) {
                    let why = "uses of `containerEnv` expand to more than 1 MiB";
                    self.unsupported(&format!("remoteEnv.{name}"), origin, why);
                } else {
                    self.env.insert(name.to_owned(), value);
                }
            } else if inherited(name).is_some() {
                // A variable of the image cannot be taken away, only emptied.
                self.env.insert(name.to_owned(), String::new());
            } else {
                self.env.shift_remove(name);
            }
        }
        for (name, value) in std::mem::take(&mut self.env) {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                self.unsupported(
                    &format!("the variable {name:?}"),
                    "the environment",
                    "no process can have it",
                );
            } else if name == "HOME" || PROXY_VARIABLES.contains(&name.to_lowercase().as_str()) {
                self.unsupported(
                    &format!("the variable {name}"),
                    "the environment",
                    "the sandbox sets it",
                );
            } else {
                self.result.setup.env.push((name, value));
            }
        }
    }

    fn ports(&mut self) {
        let origin = self.configuration.origin();
        let app_ports = self
            .configuration
            .config
            .app_ports
            .iter()
            .map(|value| Sourced {
                origin: &origin,
                value,
            });
        for Sourced { origin, value } in self.merged.ports().into_iter().chain(app_ports) {
            match value {
                Port::Number(port) => self.port(&port.to_string(), origin),
                Port::Text(text) => self.port(text, origin),
            }
        }
    }

    /// Whatever address is written, the port appears on the host's loopback alone.
    fn port(&mut self, written: &str, origin: &str) {
        let text = self.text("port", written, origin);
        let number = |text: &str| text.parse().ok().filter(|port: &u16| *port != 0);
        let pair = match text.trim_end_matches("/tcp").split(':').collect::<Vec<_>>()[..] {
            [port] | ["localhost" | "127.0.0.1", port] => number(port).zip(number(port)),
            [service, port]
                if let Some(port) = number(port).filter(|it| self.borrow(service, *it)) =>
            {
                Some((port, port))
            }
            [outside, inside] | [_, outside, inside] => number(outside).zip(number(inside)),
            _ => None,
        };
        match pair {
            Some(pair) if self.result.ports.iter().any(|known| known.0 == pair.0) => {}
            Some(pair) => {
                let what = format!("localhost:{}", pair.0);
                if self.judge.ask(Privilege::HostPort, &what, origin) {
                    self.result.ports.push(pair);
                }
            }
            None => self.unsupported(
                &format!("the port {written}"),
                origin,
                "only TCP ports of the sandbox and of its services are forwarded",
            ),
        }
    }

    fn rest(&mut self) {
        let (config, origin) = (&self.configuration.config, self.configuration.origin());
        for name in NOT_OURS
            .into_iter()
            .filter(|name| config.document.value().get(name).is_some())
        {
            self.unsupported(name, &origin, "it is for an editor");
        }
        for name in config
            .workspace_folder
            .iter()
            .flat_map(|folder| host_variables(folder))
        {
            self.unsupported(
                &format!("${name} in workspaceFolder"),
                &origin,
                "it reads as unset",
            );
        }
        if config.document.value()["shutdownAction"] == "none" {
            self.unsupported(
                "shutdownAction: none",
                &origin,
                "a sandbox ends with its last command",
            );
        }
        let is_given = |name: &&str| config.document.value().get(name).is_some();
        let for_compose = ["dockerComposeFile", "service", "runServices"].into_iter();
        for name in for_compose.filter(|name| config.compose.is_none() && is_given(name)) {
            self.unsupported(name, &origin, "the configuration is not one of Compose");
        }
        if self.merged.last(|metadata| metadata.override_command) == Some(false)
            && config.compose.is_none()
        {
            self.unsupported(
                "overrideCommand: false",
                &origin,
                "the image's own command is never run",
            );
        }
        if self.merged.last(|metadata| metadata.update_remote_user_uid) == Some(false) {
            self.unsupported(
                "updateRemoteUserUID: false",
                &origin,
                "commands always run under your uid",
            );
        }
    }
}
