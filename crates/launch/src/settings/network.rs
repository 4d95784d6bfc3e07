//! What a sandbox may reach, from the options, the config, the agent and the repository's remotes.

use std::collections::{BTreeMap, BTreeSet};
use std::env::{self, VarError};
use std::path::Path;

use cofferdam_broker::{Access, BrokerError, Login, Mode, Permit, Policy, Rule, Secret, Source};
use cofferdam_diagnostic::Failure;
use cofferdam_supervisor::{Network, Publish, SecretValues};

use super::remote::{self, Remote};
use crate::config::NetworkSettings;
use crate::error::LaunchError;
use crate::options::NetworkOptions;

/// Options add to the config. Of the repository only `remote_urls` count, which lead to public
/// hosts alone.
pub(super) fn resolve(
    options: &NetworkOptions,
    config: &NetworkSettings,
    remote_urls: &[String],
    home: &Path,
) -> Result<Network, Failure> {
    let mode = options.mode.or(config.mode).unwrap_or_default();
    check_effect(options, mode)?;
    let mut network = Network {
        policy: Policy {
            mode,
            ..Policy::default()
        },
        ..Network::default()
    };
    if mode.is_brokered() {
        for rule in options.allow.iter().chain(&config.allow) {
            network.policy.permit(rule.clone())?;
        }
        let for_reading = options.allow_read.iter().chain(&config.allow_read);
        for permit in Permit::each(for_reading.cloned(), Access::Read) {
            network.policy.add(permit)?;
        }
        for secret in options.secrets.iter().cloned().chain(config.secrets()?) {
            add_secret(&mut network, secret)?;
        }
        let remotes: Vec<Remote> = remote_urls
            .iter()
            .filter_map(|url| Remote::parse(url))
            .map(|remote| remote.unaliased(home, &network.secrets))
            .collect();
        network.policy.implied = sorted(remotes.iter().map(|remote| remote.target.clone().into()));
        network.git_rewrites = remote::rewrites(&remotes, &network.secrets, &network.policy.allow);
    }
    network.publish = sorted(options.publish.iter().chain(&config.publish).copied());
    for rule in network
        .policy
        .allow
        .iter()
        .chain(&network.policy.allow_read)
    {
        Publish::check_free(&network.publish, rule)?;
    }
    Ok(network)
}

/// These come after what the user allows, which they overrule without an error.
pub(super) fn add_denials(
    network: &mut Network,
    options: &NetworkOptions,
    config: &NetworkSettings,
) {
    if network.policy.mode.is_brokered() {
        network.policy.deny = sorted(options.deny.iter().chain(&config.deny).cloned());
    }
}

/// A deny rule wins.
pub(crate) fn allow(network: &mut Network, hosts: &[String]) -> Result<(), BrokerError> {
    if network.policy.mode.is_brokered() {
        for host in hosts {
            match network.policy.permit(host.parse()?) {
                Ok(()) | Err(BrokerError::Denied { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

pub(super) fn add_login(network: &mut Network, login: Login) -> Result<(), LaunchError> {
    if network.is_direct() {
        return Err(LaunchError::LoginWithoutBroker);
    }
    network.login = Some(login);
    Ok(())
}

/// Brokers a secret and allows its hosts, unless there is one of that name already.
pub(super) fn add_secret(network: &mut Network, secret: Secret) -> Result<(), Failure> {
    if network.secret(&secret.name).is_some() {
        return Ok(());
    }
    if network.is_direct() {
        return Err(LaunchError::SecretWithoutBroker { name: secret.name }.into());
    }
    for rule in secret.hosts.iter().filter(|_| !secret.for_reading) {
        match network.policy.permit(rule.clone()) {
            // A deny rule wins, and so does the mode `none`.
            Ok(()) | Err(BrokerError::Denied { .. } | BrokerError::NoEffect { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    network.secrets.push(secret);
    network
        .secrets
        .sort_by(|one, other| one.name.cmp(&other.name));
    Ok(())
}

/// A registry that the user names may be read in any mode that has rules.
pub(super) fn add_sources(network: &mut Network, sources: Vec<Source>) -> Result<(), BrokerError> {
    if network.policy.mode.is_brokered() {
        let rules = sources.iter().filter_map(Source::target).map(Rule::from);
        for permit in Permit::each(rules, Access::Read) {
            match network.policy.add(permit) {
                Ok(()) | Err(BrokerError::Denied { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        network.policy.sources = sources;
    }
    Ok(())
}

/// Of each secret that has no command: what was `found` in the user's settings, or its variable's.
pub(super) fn values(
    network: &Network,
    mut found: BTreeMap<String, String>,
) -> Result<SecretValues, BrokerError> {
    let mut values = BTreeMap::new();
    for secret in network.secrets.iter().filter(|it| it.command.is_none()) {
        let value = found
            .remove(&secret.name)
            .map_or_else(|| env::var(&secret.name), Ok);
        let value = value.map_err(|error| BrokerError::NoValue {
            name: secret.name.clone(),
            why: match error {
                VarError::NotPresent => "the variable is not set".into(),
                VarError::NotUnicode(_) => "it is not UTF-8".into(),
            },
        })?;
        secret.clone().unlock(&value)?;
        values.insert(secret.name.clone(), value);
    }
    Ok(SecretValues(values))
}

fn check_effect(options: &NetworkOptions, mode: Mode) -> Result<(), BrokerError> {
    let idle = [
        ("--allow", !options.allow.is_empty() && !mode.is_brokered()),
        (
            "--allow-read",
            !options.allow_read.is_empty() && !mode.is_brokered(),
        ),
        (
            "--secret",
            !options.secrets.is_empty() && !mode.is_brokered(),
        ),
        ("--deny", !options.deny.is_empty() && mode == Mode::Direct),
    ];
    if let Some((option, _)) = idle.into_iter().find(|(_, idle)| *idle) {
        return Err(BrokerError::NoEffect {
            what: option.into(),
            mode,
        });
    }
    for secret in &options.secrets {
        if options
            .secrets
            .iter()
            .any(|other| other.name == secret.name && other != secret)
        {
            let why = "it is given twice; list all its hosts in one option".into();
            return Err(BrokerError::BadSecret {
                name: secret.name.clone(),
                why,
            });
        }
    }
    Ok(())
}

/// The order of options must not keep a second `run` from joining.
fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<BTreeSet<T>>().into_iter().collect()
}
