//! Decides where a sandbox may connect: first by name, before any lookup, and then by address.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::host::{HTTP, HTTPS};
use crate::refusal::Refusal;
use crate::{BrokerError, Host, Mode, Rule, Source, Target, address};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Policy {
    pub mode: Mode,
    /// What the user named. An exact rule here may lead to a private address.
    pub allow: Vec<Rule>,
    /// The same, for reading only.
    pub allow_read: Vec<Rule>,
    /// The repository's remotes, for reading only. They lead only to public addresses.
    pub implied: Vec<Rule>,
    /// For reading only. They may lead to a company's network.
    pub sources: Vec<Source>,
    pub deny: Vec<Rule>,
    /// For a build, which may need any host of a company's network, on any port.
    #[serde(skip)]
    pub is_wide: bool,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Full,
    Read,
}

/// A rule that allows.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Permit {
    pub rule: Rule,
    pub access: Access,
}

impl Permit {
    pub fn each(
        rules: impl IntoIterator<Item = Rule>,
        access: Access,
    ) -> impl Iterator<Item = Self> {
        rules.into_iter().map(move |rule| Self { rule, access })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Grant {
    pub(crate) reach: Reach,
    pub(crate) scope: Scope,
}

/// The requests that a host may get.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Full,
    Read,
    /// A service's reads of a host that gets a credential of the agent's.
    Withheld,
    /// Reads of what another host's answer has led to.
    Led,
}

/// The addresses that an allowed name may lead to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Public,
    /// A company's network too.
    Routable,
    Any,
}

impl Policy {
    pub fn permit(&mut self, rule: Rule) -> Result<(), BrokerError> {
        let access = Access::Full;
        self.add(Permit { rule, access })
    }

    /// Adds a rule of the user's, unless it could have no effect.
    pub fn add(&mut self, Permit { rule, access }: Permit) -> Result<(), BrokerError> {
        if !self.mode.is_brokered() {
            return Err(BrokerError::NoEffect {
                what: format!("allowing {rule}"),
                mode: self.mode,
            });
        }
        if rule.host().is_some_and(Host::is_local) && rule.port().is_none() {
            return Err(BrokerError::BadRule {
                text: rule.to_string(),
                why: "localhost needs a port",
            });
        }
        if let Some(deny) = self.deny.iter().find(|deny| deny.cancels(&rule)) {
            return Err(BrokerError::Denied {
                rule,
                deny: deny.clone(),
            });
        }
        let rules = match access {
            Access::Full => &mut self.allow,
            Access::Read => &mut self.allow_read,
        };
        if let Err(place) = rules.binary_search(&rule) {
            rules.insert(place, rule);
        }
        Ok(())
    }

    /// A rule that names the host comes before a wildcard, and the mode.
    pub(crate) fn judge(&self, target: &Target) -> Result<Grant, Refusal> {
        if !self.mode.is_brokered() {
            return Err(Refusal::NetworkOff);
        }
        self.check_denials(target)?;
        let is_inner = match &target.host {
            Host::Address(address) => !address::is_public(*address),
            Host::Name(name) => name.rsplit('.').next() == Some("localhost"),
        };
        let lists = |rules: &[Rule]| rules.iter().any(|rule| rule.allows(target));
        let is_open = self.mode == Mode::Public && [HTTP, HTTPS].contains(&target.port);
        let is_source = (self.sources.iter()).any(|it| it.target().as_ref() == Some(target));
        let (reach, scope) = match () {
            () if names(&self.allow, target) => (Reach::Any, Scope::Full),
            () if names(&self.allow_read, target) => (Reach::Any, Scope::Read),
            () if self.is_wide => (Reach::Routable, Scope::Full),
            () if !is_inner && (is_open || lists(&self.allow)) => (Reach::Public, Scope::Full),
            () if is_source => (Reach::Routable, Scope::Read),
            () if is_inner => return Err(Refusal::PrivateAddress),
            () if lists(&self.allow_read) || lists(&self.implied) => (Reach::Public, Scope::Read),
            () => return Err(Refusal::NotAllowed),
        };
        Ok(Grant { reach, scope })
    }

    /// Judges an address that an allowed name led to. `is_own` says that it is one of this
    /// machine's.
    pub(crate) fn judge_address(
        &self,
        reach: Reach,
        address: IpAddr,
        port: u16,
        is_own: bool,
    ) -> Result<(), Refusal> {
        self.check_denials(&Target {
            host: Host::Address(address.to_canonical()),
            port,
        })?;
        let dialled = Target {
            host: Host::Address(address),
            port,
        };
        self.check_denials(&dialled)?;
        let is_within = match reach {
            Reach::Public => address::is_public(address) && !is_own,
            Reach::Routable => address::is_routable(address) && !is_own,
            Reach::Any => true,
        };
        if is_within || names(&self.allow, &dialled) {
            Ok(())
        } else {
            Err(Refusal::PrivateAddress)
        }
    }

    fn check_denials(&self, target: &Target) -> Result<(), Refusal> {
        self.deny
            .iter()
            .find(|rule| rule.denies(target))
            .map_or(Ok(()), |rule| Err(Refusal::Denied(rule.clone())))
    }
}

fn names(rules: &[Rule], target: &Target) -> bool {
    let mut exact = rules.iter().filter(|rule| rule.host().is_some());
    exact.any(|rule| rule.allows(target))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(list: &str) -> Vec<Rule> {
        list.split_whitespace()
            .map(|text| text.parse().unwrap())
            .collect()
    }

    fn policy(mode: Mode, allow: &str, deny: &str) -> Policy {
        Policy {
            mode,
            allow: rules(allow),
            implied: rules("remote.test 10.1.1.1"),
            deny: rules(deny),
            ..Policy::default()
        }
    }

    #[track_caller]
    fn expect(policy: &Policy, verdict: Result<Reach, &str>, targets: &str) {
        for text in targets.split_whitespace() {
            let judged = policy.judge(&Target::parse(text, HTTPS).unwrap());
            let judged = judged.map(|grant| grant.reach);
            assert_eq!(judged.map_err(|refusal| refusal.code()), verdict, "{text}");
        }
    }

    #[test]
    fn public_mode_opens_the_web_ports_of_public_hosts() {
        let public = policy(Mode::Public, "", "");
        expect(
            &public,
            Ok(Reach::Public),
            "a.test a.test:80 1.1.1.1 [2606:4700::1]",
        );
        expect(&public, Err("not_allowed"), "a.test:22 1.1.1.1:8443");
        let inner =
            "localhost a.localhost 127.0.0.2:80 [::1] 10.1.1.1 169.254.169.254:80 [::ffff:1.1.1.1]";
        expect(&public, Err("private_address"), inner);
    }

    #[test]
    fn an_allowlist_opens_only_what_it_lists() {
        let listed = policy(
            Mode::Allowlist,
            "a.test *.b.test db.test:5432 localhost:9 10.0.0.5:80",
            "",
        );
        expect(
            &listed,
            Ok(Reach::Any),
            "A.test. a.test:80 db.test:5432 127.0.0.1:9 10.0.0.5:80",
        );
        expect(
            &listed,
            Ok(Reach::Public),
            "x.b.test x.y.b.test remote.test",
        );
        expect(
            &listed,
            Err("not_allowed"),
            "x.a.test b.test xb.test a.test.evil.test a.test:22 db.test 1.1.1.1",
        );
        expect(&listed, Err("private_address"), "localhost:10 10.0.0.5");
    }

    #[test]
    fn an_empty_allowlist_and_mode_none_refuse_everything() {
        expect(
            &Policy {
                mode: Mode::Allowlist,
                ..Policy::default()
            },
            Err("not_allowed"),
            "a.test 1.1.1.1:80",
        );
        expect(
            &policy(Mode::None, "a.test", ""),
            Err("network_off"),
            "a.test remote.test",
        );
    }

    #[test]
    fn deny_wins_on_every_port_unless_it_names_one() {
        let mut mixed = policy(Mode::Public, "x.a.test:22 b.test", "*.a.test b.test:80");
        expect(&mixed, Err("denied"), "x.a.test:22 X.A.TEST. b.test:80");
        expect(&mixed, Ok(Reach::Any), "b.test");
        assert!(matches!(
            mixed.permit("*.y.a.test".parse().unwrap()),
            Err(BrokerError::Denied { .. })
        ));
    }

    #[test]
    fn a_name_leads_to_a_private_address_only_if_one_of_them_is_named() {
        let named = policy(Mode::Public, "10.0.0.5 *:443", "1.0.0.1");
        let judge = |reach, address: &str, is_own| {
            named
                .judge_address(reach, address.parse().unwrap(), HTTPS, is_own)
                .map_err(|refusal| refusal.code())
        };
        assert_eq!(judge(Reach::Public, "1.1.1.1", false), Ok(()));
        assert_eq!(
            judge(Reach::Public, "1.1.1.1", true),
            Err("private_address")
        );
        assert_eq!(
            judge(Reach::Public, "10.0.0.6", false),
            Err("private_address")
        );
        assert_eq!(judge(Reach::Public, "10.0.0.5", false), Ok(()));
        assert_eq!(judge(Reach::Any, "10.0.0.6", false), Ok(()));
        assert_eq!(judge(Reach::Any, "::ffff:1.0.0.1", false), Err("denied"));
    }
}
