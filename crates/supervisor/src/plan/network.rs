//! What a sandbox may reach, and which of its ports appear on the host's loopback.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::str::FromStr;

use cofferdam_broker::{Host, Login, Mode, Permit, Policy, Rule, Secret};
use serde::{Deserialize, Serialize};

use crate::error::SandboxError;

/// It holds no secret's value.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Network {
    #[serde(flatten)]
    pub policy: Policy,
    /// The user's rules for this project.
    pub saved: Vec<Permit>,
    pub secrets: Vec<Secret>,
    pub login: Option<Login>,
    pub publish: Vec<Publish>,
    /// From the start of an ssh URL to that of the https URL that git uses in its place.
    pub git_rewrites: BTreeMap<String, String>,
}

impl Network {
    pub fn secret(&self, name: &str) -> Option<&Secret> {
        self.secrets.iter().find(|secret| secret.name == name)
    }

    /// Without what can be saved or found while a sandbox runs, and so must not keep others from
    /// joining it.
    pub(crate) fn as_chosen(&self) -> Self {
        let mut chosen = self.clone();
        chosen.saved.clear();
        chosen.policy.sources.clear();
        chosen
    }

    pub fn is_direct(&self) -> bool {
        self.policy.mode == Mode::Direct
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "Written", into = "String")]
pub struct Publish {
    pub port: u16,
    pub host_port: u16,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "a port to publish is PORT or \"HOSTPORT:PORT\"")]
enum Written {
    Number(i64),
    Text(String),
}

impl FromStr for Publish {
    type Err = SandboxError;

    fn from_str(text: &str) -> Result<Self, SandboxError> {
        let (outside, inside) = text.split_once(':').unwrap_or((text, text));
        match (outside.parse::<NonZeroU16>(), inside.parse::<NonZeroU16>()) {
            (Ok(outside), Ok(inside)) => Ok(Self {
                port: inside.get(),
                host_port: outside.get(),
            }),
            _ => Err(SandboxError::BadPublish {
                text: text.to_owned(),
            }),
        }
    }
}

impl TryFrom<Written> for Publish {
    type Error = SandboxError;

    fn try_from(written: Written) -> Result<Self, SandboxError> {
        match written {
            Written::Number(port) => port.to_string().parse(),
            Written::Text(text) => text.parse(),
        }
    }
}

impl From<Publish> for String {
    fn from(Publish { port, host_port }: Publish) -> Self {
        format!("{host_port}:{port}")
    }
}

impl Publish {
    /// A port inside that led to the host, and from there back inside, would loop.
    pub fn check_free(published: &[Self], rule: &Rule) -> Result<(), SandboxError> {
        let local = rule
            .port()
            .filter(|_| rule.host().is_some_and(Host::is_local));
        let clash = published.iter().find(|publish| Some(publish.port) == local);
        clash.map_or(Ok(()), |publish| {
            Err(SandboxError::PortTwice { port: publish.port })
        })
    }
}
