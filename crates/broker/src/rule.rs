//! One allow or deny rule: `HOST`, `*.DOMAIN` or `*`, with an optional port.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::host::{HTTP, HTTPS, split_port};
use crate::{Host, Target};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Pattern {
    Exact(Host),
    /// Every name that ends in this, which starts with a dot.
    Below(String),
    Any,
}

#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    pattern: Pattern,
    port: Option<u16>,
}

impl Rule {
    /// The rule that people would write for this target. It has no port if the web's two will do.
    pub fn suggested_for(target: &Target) -> Self {
        let is_web = [HTTP, HTTPS].contains(&target.port) && !target.host.is_local();
        Self {
            pattern: Pattern::Exact(target.host.clone()),
            port: (!is_web).then_some(target.port),
        }
    }

    /// The one host that it names, unless it is a wildcard.
    pub fn host(&self) -> Option<&Host> {
        match &self.pattern {
            Pattern::Exact(host) => Some(host),
            _ => None,
        }
    }

    /// The rule without its port.
    pub fn hosts(&self) -> String {
        match &self.pattern {
            Pattern::Exact(host) => host.to_string(),
            Pattern::Below(suffix) => format!("*{suffix}"),
            Pattern::Any => "*".into(),
        }
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// As an allow rule, it opens the web's ports unless it names another.
    pub fn allows(&self, target: &Target) -> bool {
        self.matches(&target.host)
            && self
                .port
                .map_or([HTTP, HTTPS].contains(&target.port), |port| {
                    port == target.port
                })
    }

    /// As a deny rule, it closes every port unless it names one.
    pub(crate) fn denies(&self, target: &Target) -> bool {
        self.matches(&target.host) && self.port.is_none_or(|port| port == target.port)
    }

    /// Whether, as a deny rule, it leaves nothing of an allow rule.
    pub(crate) fn cancels(&self, allow: &Self) -> bool {
        let hosts = match (&self.pattern, &allow.pattern) {
            (Pattern::Any, _) => true,
            (_, Pattern::Exact(host)) => self.matches(host),
            (Pattern::Below(outer), Pattern::Below(inner)) => inner.ends_with(outer),
            _ => false,
        };
        hosts && (self.port.is_none() || self.port == allow.port)
    }

    fn matches(&self, host: &Host) -> bool {
        match (&self.pattern, host) {
            (Pattern::Exact(own), _) => own.is(host),
            (Pattern::Below(suffix), Host::Name(name)) => name.ends_with(suffix),
            (Pattern::Below(_), Host::Address(_)) => false,
            (Pattern::Any, _) => true,
        }
    }

    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains('/') {
            return Err("a rule names a host, not a URL, a path or an address range");
        }
        let (hosts, port) = split_port(text)?;
        let pattern = match hosts.strip_prefix("*.").map(str::parse) {
            Some(domain) => match domain? {
                Host::Name(name) => Pattern::Below(format!(".{name}")),
                Host::Address(_) => return Err("a wildcard goes before a name, not an address"),
            },
            None if hosts == "*" => Pattern::Any,
            None => Pattern::Exact(hosts.parse()?),
        };
        Ok(Self { pattern, port })
    }
}

impl From<Target> for Rule {
    fn from(Target { host, port }: Target) -> Self {
        Self {
            pattern: Pattern::Exact(host),
            port: Some(port),
        }
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.hosts())?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn text_that_is_not_one_rule_is_an_error() {
        for text in [
            "",
            "a.com b.com",
            "a.com\nb.com",
            "a.com,b.com",
            "https://a.com",
            "10.0.0.0/8",
            "a*.com",
            "*.1.2.3.4",
        ] {
            assert!(text.parse::<Rule>().is_err(), "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_rule_that_parses_has_one_spelling(text in r"(\*\.|\[)?[aB01x.:\]\x00 *-]{0,9}(:[0-9]{1,5})?") {
            if let Ok(rule) = text.parse::<Rule>() {
                let written = rule.to_string();
                prop_assert!(!written.contains(['\0', ' ', 'B']));
                prop_assert_eq!(written.parse::<Rule>().unwrap(), rule);
            }
        }
    }
}
