//! A value that stays on the host, and where it may be sent.

use std::str::FromStr;

use hyper::header::HeaderName;
use serde::{Deserialize, Serialize};

use crate::host::HTTPS;
use crate::{BrokerError, Rule, Target};

/// git sends a token in the first. GitLab takes the same token in either, and glab uses the second.
const FORGE_HEADERS: [&str; 2] = ["authorization", "private-token"];
const MAX_VALUE: usize = 16 << 10;

/// Everything about a secret but its value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Secret {
    /// The variable that holds the value on the host, and the placeholder inside.
    pub name: String,
    /// Exact hosts. The port is 443 unless one is given.
    pub hosts: Vec<Rule>,
    /// In lower case.
    pub header: String,
    /// A shell command that prints the value, in place of the variable.
    pub command: Option<String>,
    /// A package source's. Its value is the whole header, and goes only with a read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub for_reading: bool,
}

impl Secret {
    /// `header` is `Authorization` unless given. GitHub's tokens need no hosts.
    pub fn new(
        name: &str,
        hosts: &[impl AsRef<str>],
        header: Option<&str>,
    ) -> Result<Self, BrokerError> {
        let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        if !name.bytes().all(is_word)
            || name
                .bytes()
                .next()
                .is_none_or(|first| first.is_ascii_digit())
        {
            // Not quoted, since it may be a value that was pasted in the name's place.
            let why =
                "a name has only letters, digits and `_`, and does not start with a digit".into();
            return Err(BrokerError::BadSecret {
                name: "name".into(),
                why,
            });
        }
        let bad = |why: &str| BrokerError::BadSecret {
            name: name.to_owned(),
            why: why.to_owned(),
        };
        let hosts = hosts.iter().map(|host| Target::parse(host.as_ref(), HTTPS));
        let mut hosts: Vec<Target> = hosts
            .collect::<Result<_, _>>()
            .map_err(|why| bad(&format!("it needs exact hosts, and {why}")))?;
        if ["GH_TOKEN", "GITHUB_TOKEN"].contains(&name) {
            complete_for_github(&mut hosts);
        }
        if hosts.is_empty() {
            return Err(bad("it names no host"));
        }
        hosts.sort();
        hosts.dedup();
        let header = HeaderName::from_str(header.unwrap_or("authorization"))
            .ok()
            .filter(|header| !crate::headers::is_structural(header))
            .ok_or_else(|| bad("that header cannot carry a secret"))?;
        Ok(Self {
            name: name.to_owned(),
            hosts: hosts.into_iter().map(Rule::from).collect(),
            header: header.to_string(),
            command: None,
            for_reading: false,
        })
    }

    /// It is the same in every run, so a program may store it. It is worth nothing outside the
    /// sandbox.
    pub fn placeholder(&self) -> String {
        placeholder(&self.name)
    }

    pub fn serves_git(&self) -> bool {
        FORGE_HEADERS.contains(&self.header.as_str())
    }

    /// Those that may carry it.
    pub(crate) fn headers(&self) -> Vec<&str> {
        match self.serves_git() {
            true => FORGE_HEADERS.to_vec(),
            false => vec![&self.header],
        }
    }

    pub fn goes_to(&self, target: &Target) -> bool {
        self.hosts.iter().any(|rule| rule.allows(target))
    }

    /// Space around the value, such as a command's last line break, is dropped.
    pub fn unlock(self, value: &str) -> Result<Unlocked, BrokerError> {
        let value = value.trim();
        let why = if value.is_empty() {
            "it is empty"
        } else if value.len() > MAX_VALUE {
            "it is over the limit of 16 KiB"
        } else if value.contains(char::is_control) {
            "it has a line break or another control character"
        } else {
            return Ok(Unlocked {
                secret: self,
                value: value.to_owned(),
            });
        };
        Err(BrokerError::NoValue {
            name: self.name,
            why: why.into(),
        })
    }
}

/// `NAME[=HOST[:PORT],…[,header=HEADER][,command=COMMAND]]`. The command takes the rest, commas and
/// all.
impl FromStr for Secret {
    type Err = BrokerError;

    fn from_str(text: &str) -> Result<Self, BrokerError> {
        let (name, mut rest) = text.split_once('=').unwrap_or((text, ""));
        let (mut hosts, mut headers, mut command) = (Vec::new(), Vec::new(), None);
        while !rest.is_empty() {
            if let Some(line) = rest.trim_start().strip_prefix("command=") {
                command = Some(line.to_owned());
                break;
            }
            let field;
            (field, rest) = rest.split_once(',').unwrap_or((rest, ""));
            match field.trim().strip_prefix("header=") {
                Some(header) => headers.push(header),
                None => hosts.push(field.trim()),
            }
        }
        let secret = Self::new(name, &hosts, headers.first().copied())?;
        if headers.len() > 1 {
            return Err(BrokerError::BadSecret {
                name: secret.name,
                why: "it names two headers".into(),
            });
        }
        Ok(Self { command, ..secret })
    }
}

/// gh reads these variables for github.com and the hosts under ghe.com, whose APIs have hosts of
/// their own.
fn complete_for_github(hosts: &mut Vec<Target>) {
    let mut forges = Vec::from_iter(hosts.iter().map(|target| target.authority(true)));
    if forges.is_empty() {
        forges.push("github.com".into());
    }
    for forge in forges {
        let tenant = forge.strip_suffix(".ghe.com");
        if forge == "github.com" || tenant.is_some_and(|name| !name.contains('.')) {
            let names = ["", "api.", "uploads."].map(|part| format!("{part}{forge}"));
            hosts.extend(names.iter().flat_map(|name| Target::parse(name, HTTPS)));
        }
    }
}

pub(crate) fn placeholder(name: &str) -> String {
    format!("cofferdam-placeholder-{name}")
}

/// A secret with its value. It has no `Debug` and no `Serialize`, so it cannot reach a log or a
/// file.
pub struct Unlocked {
    pub(crate) secret: Secret,
    pub(crate) value: String,
}

impl Unlocked {
    /// `text` with the placeholder wherever it held the value.
    pub(crate) fn conceal(&self, text: &str) -> String {
        if self.value.len() >= crate::mask::SHORTEST {
            text.replace(&self.value, &self.secret.placeholder())
        } else {
            text.to_owned()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(text: &str) -> Vec<String> {
        text.parse::<Secret>()
            .unwrap()
            .hosts
            .iter()
            .map(Rule::to_string)
            .collect()
    }

    #[test]
    fn the_option_names_hosts_a_header_and_a_command() {
        let text = "KEY=B.test:8443, a.test,header=X-Api-Key,command=cut -d, -f1 x=y";
        let secret: Secret = text.parse().unwrap();
        assert_eq!(hosts(text), ["a.test:443", "b.test:8443"]);
        assert_eq!(
            (secret.header.as_str(), secret.command.as_deref()),
            ("x-api-key", Some("cut -d, -f1 x=y"))
        );
    }

    #[test]
    fn a_github_token_goes_to_github_unless_it_names_another_host() {
        assert_eq!(
            hosts("GH_TOKEN"),
            [
                "api.github.com:443",
                "github.com:443",
                "uploads.github.com:443"
            ]
        );
        assert_eq!(hosts("GH_TOKEN=github.com"), hosts("GH_TOKEN"));
        assert_eq!(
            hosts("GH_TOKEN=acme.ghe.com"),
            [
                "acme.ghe.com:443",
                "api.acme.ghe.com:443",
                "uploads.acme.ghe.com:443"
            ]
        );
        assert_eq!(hosts("GH_TOKEN=git.test"), ["git.test:443"]);
    }

    #[test]
    fn a_bad_secret_is_an_error_that_repeats_no_pasted_value() {
        let texts = [
            "K",
            "sk-canary=a.test",
            "K=sk/canary",
            "K=*.a.test",
            "K=a.test,header=host",
            "K=a,header=b,header=c",
        ];
        for text in texts {
            assert!(
                !text
                    .parse::<Secret>()
                    .unwrap_err()
                    .to_string()
                    .contains("canary"),
                "{text}"
            );
        }
    }

    #[test]
    fn a_value_cannot_add_a_header() {
        let unlock = |value| {
            "K=a.test"
                .parse::<Secret>()
                .unwrap()
                .unlock(value)
                .map(|unlocked| unlocked.value)
        };
        assert_eq!(unlock("abc\r\n").unwrap(), "abc");
        assert!(unlock("abc\r\nX-Evil: 1").is_err() && unlock(" \n").is_err());
    }
}
