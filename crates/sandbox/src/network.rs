//! What a sandbox may reach, as part of its plan; and the broker that holds it to that.

mod egress;
mod error;
mod manage;
mod project;
mod publish;
mod remote;
mod values;

use std::collections::BTreeMap;

use cofferdam_broker::{BrokerError, Mode, Policy, Rule, Secret};
use cofferdam_diagnostic::Failure;
use serde::{Deserialize, Serialize};

pub(crate) use self::egress::Egress;
use self::error::NetworkError;
pub(crate) use self::manage::Order;
pub use self::manage::{allow, log, published};
pub use self::publish::Publish;
use self::remote::Remote;
use crate::Profile;

/// It holds no secret's value.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Network {
    #[serde(flatten)]
    policy: Policy,
    secrets: Vec<Secret>,
    publish: Vec<Publish>,
    /// From the start of an ssh URL to that of the https URL that git uses in its place.
    git_rewrites: BTreeMap<String, String>,
}

/// What the user asked for on the command line.
#[derive(Debug, Default)]
pub struct NetworkRequest {
    pub mode: Option<Mode>,
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
    pub secrets: Vec<Secret>,
    pub publish: Vec<Publish>,
}

/// The `[network]` table of `config.toml`.
#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkSettings {
    mode: Mode,
    /// Each is `HOST[:PORT]`, where HOST may start with `*.`.
    allow: Vec<Rule>,
    /// These win over `allow`.
    deny: Vec<Rule>,
    /// Ports inside that appear on the host's loopback: `PORT` or `"HOSTPORT:PORT"`.
    publish: Vec<Publish>,
    /// By the variable that holds the placeholder inside.
    secrets: BTreeMap<String, SecretSettings>,
}

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct SecretSettings {
    /// Exact hosts, on port 443 unless one is given.
    hosts: Vec<String>,
    /// The header that gets the value, in place of `Authorization`.
    header: Option<String>,
    /// A shell command that prints the value, in place of the host's variable.
    command: Option<String>,
}

impl Network {
    /// Options add to the settings. Of the repository only `remote_urls` count, which lead to public hosts alone.
    pub fn resolve(
        request: NetworkRequest,
        settings: &NetworkSettings,
        remote_urls: &[String],
        profile: Option<&Profile>,
    ) -> Result<Self, Failure> {
        let mode = request.mode.unwrap_or(settings.mode);
        request.check_effect(mode)?;
        let mut network = Self { policy: Policy { mode, ..Policy::default() }, ..Self::default() };
        if mode.is_brokered() {
            let of_profile = profile.iter().flat_map(|profile| &profile.hosts).map(|host| host.parse());
            for rule in request.allow.iter().chain(&settings.allow).cloned().map(Ok).chain(of_profile) {
                network.policy.permit(rule?)?;
            }
            let stored = settings.secrets.iter().map(|(name, stored)| stored.secret(name));
            for secret in request.secrets.into_iter().map(Ok).chain(stored) {
                network.add_secret(secret?)?;
            }
            network.policy.deny = sorted(request.deny.into_iter().chain(settings.deny.clone()));
            let remotes: Vec<Remote> = remote_urls.iter().filter_map(|url| Remote::parse(url)).collect();
            network.policy.implied = sorted(remotes.iter().map(|remote| remote.target.clone().into()));
            network.git_rewrites = remote::rewrites(&remotes, &network.secrets);
        }
        network.publish = sorted(request.publish.into_iter().chain(settings.publish.clone()));
        network.policy.allow.iter().try_for_each(|rule| publish::check_free(&network.publish, rule))?;
        Ok(network)
    }

    /// Brokers a secret and allows its hosts, unless there is one of that name already.
    pub fn add_secret(&mut self, secret: Secret) -> Result<(), Failure> {
        if self.secret(&secret.name).is_some() {
            return Ok(());
        }
        if self.is_direct() {
            return Err(NetworkError::SecretWithoutBroker { name: secret.name }.into());
        }
        values::check_present(&secret)?;
        for rule in &secret.hosts {
            match self.policy.permit(rule.clone()) {
                // A deny rule wins, and so does the mode `none`.
                Ok(()) | Err(BrokerError::Denied { .. } | BrokerError::NoEffect { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.secrets.push(secret);
        self.secrets.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(())
    }

    pub(crate) fn allow_if_brokered(&mut self, rule: &str) -> Result<(), BrokerError> {
        if self.policy.mode.is_brokered() { self.policy.permit(rule.parse()?) } else { Ok(()) }
    }

    pub fn secret(&self, name: &str) -> Option<&Secret> {
        self.secrets.iter().find(|secret| secret.name == name)
    }

    pub fn is_direct(&self) -> bool {
        self.policy.mode == Mode::Direct
    }
}

impl NetworkRequest {
    fn check_effect(&self, mode: Mode) -> Result<(), BrokerError> {
        let idle = [
            ("--allow", !self.allow.is_empty() && !mode.is_brokered()),
            ("--secret", !self.secrets.is_empty() && !mode.is_brokered()),
            ("--deny", !self.deny.is_empty() && mode == Mode::Direct),
        ];
        if let Some((option, _)) = idle.into_iter().find(|(_, idle)| *idle) {
            return Err(BrokerError::NoEffect { what: option.into(), mode });
        }
        for secret in &self.secrets {
            if self.secrets.iter().any(|other| other.name == secret.name && other != secret) {
                let why = "it is given twice; list all its hosts in one option".into();
                return Err(BrokerError::BadSecret { name: secret.name.clone(), why });
            }
        }
        Ok(())
    }
}

impl SecretSettings {
    fn secret(&self, name: &str) -> Result<Secret, BrokerError> {
        Ok(Secret {
            command: self.command.clone(),
            ..Secret::new(name, &self.hosts, self.header.as_deref())?
        })
    }
}

/// The order of options must not keep a second `run` from joining.
fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<std::collections::BTreeSet<T>>().into_iter().collect()
}
