//! Decides where a sandbox may connect: first by name, before any lookup, and then by address.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::host::{HTTP, HTTPS};
use crate::refusal::Refusal;
use crate::{BrokerError, Host, Mode, Rule, Target, address};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Policy {
    pub mode: Mode,
    /// What the user named. An exact rule here may lead to a private address.
    pub allow: Vec<Rule>,
    /// What a repository implies or asks for. It leads only to public addresses.
    pub implied: Vec<Rule>,
    pub deny: Vec<Rule>,
}

/// The addresses that an allowed name may lead to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Public,
    Any,
}

impl Policy {
    /// Adds a rule of the user's, unless it could have no effect.
    pub fn permit(&mut self, rule: Rule) -> Result<(), BrokerError> {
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
        if let Err(place) = self.allow.binary_search(&rule) {
            self.allow.insert(place, rule);
        }
        Ok(())
    }

    pub(crate) fn judge(&self, target: &Target) -> Result<Reach, Refusal> {
        if !self.mode.is_brokered() {
            return Err(Refusal::NetworkOff);
        }
        self.check_denials(target)?;
        if self.names(target) {
            return Ok(Reach::Any);
        }
        match &target.host {
            Host::Address(address) if !address::is_public(*address) => {
                return Err(Refusal::PrivateAddress);
            }
            Host::Name(name) if name.rsplit('.').next() == Some("localhost") => {
                return Err(Refusal::PrivateAddress);
            }
            _ => {}
        }
        let open = self.mode == Mode::Public && [HTTP, HTTPS].contains(&target.port);
        let listed = self
            .allow
            .iter()
            .chain(&self.implied)
            .any(|rule| rule.allows(target));
        if open || listed {
            Ok(Reach::Public)
        } else {
            Err(Refusal::NotAllowed)
        }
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
        if reach == Reach::Any || (address::is_public(address) && !is_own) || self.names(&dialled) {
            Ok(())
        } else {
            Err(Refusal::PrivateAddress)
        }
    }

    fn names(&self, target: &Target) -> bool {
        self.allow
            .iter()
            .any(|rule| rule.host().is_some() && rule.allows(target))
    }

    fn check_denials(&self, target: &Target) -> Result<(), Refusal> {
        self.deny
            .iter()
            .find(|rule| rule.denies(target))
            .map_or(Ok(()), |rule| Err(Refusal::Denied(rule.clone())))
    }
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
        }
    }

    #[track_caller]
    fn expect(policy: &Policy, verdict: Result<Reach, &str>, targets: &str) {
        for text in targets.split_whitespace() {
            let judged = policy.judge(&Target::parse(text, HTTPS).unwrap());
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
